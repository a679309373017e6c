import { Channel } from './channel.js';
import type { AsyncApiDocument, AsyncApiOperation } from './document.js';
import { Ids } from './ids.js';
import { isBare, messagesOf, resultMessageOf } from './messages.js';
import { SchemaComponents } from './schema-components.js';
import type { Usage } from './usages.js';

type Usages = readonly [Usage, ...Usage[]];

const ENCRYPTED =
  'Payloads and headers are encrypted, so a reader needs the keys. The messages describe them as they are once decrypted.';

/** Makes one document: a channel for each destination, and an operation for each group and action on it. */
export class DocumentBuilder {
  private readonly channels: Channel[] = [];
  private readonly channelIds = new Ids();
  private readonly operations: Record<string, AsyncApiOperation> = {};
  private readonly operationIds = new Ids();
  private readonly schemas: SchemaComponents;

  constructor(warn: (warning: string) => void) {
    this.schemas = new SchemaComponents(warn);
  }

  build(info: AsyncApiDocument['info'], usages: readonly Usage[]): AsyncApiDocument {
    const byDestination = sortedGroups(usages, ({ destination: { fullName, type, hasParams } }) =>
      [fullName, type, hasParams].join('\0'),
    );
    for (const each of byDestination) this.addDestination(each);
    return {
      asyncapi: '3.0.0',
      info,
      channels: Object.fromEntries(this.channels.map((each) => [each.id, each.describe()])),
      operations: this.operations,
      components: { schemas: this.schemas.all },
    };
  }

  private addDestination(usages: Usages): void {
    const [{ destination }] = usages;
    const channel = Channel.of(this.channelIds.take(destination.name), destination);
    this.channels.push(channel);
    let results: Channel | undefined;
    if (usages.some(({ result }) => result)) {
      results = Channel.ofResults(this.channelIds.take(`${channel.id}_results`), destination);
      this.channels.push(results);
    }

    const operations = sortedGroups(usages, ({ action, group }) => `${action} ${group?.group}`);
    // A handler on a bare name gets the messages that the contracts describe, if there are any.
    const areAllBare = usages.every(({ contract }) => isBare(contract));
    const messageIds = new Map(
      operations
        .flat()
        .filter(({ contract }) => areAllBare || !isBare(contract))
        .map((usage) => [usage, messagesOf(usage, this.schemas).map((each) => channel.add(each))]),
    );
    for (const each of operations) {
      const [{ action, group }] = each;
      const ids = each.flatMap((usage) => messageIds.get(usage) ?? channel.messageIds);
      const groupName = destination.type === 'stream' && group ? `_${group.group}` : '';
      this.operations[this.operationIds.take(`${action}_${channel.id}${groupName}`)] = {
        action,
        ...(each.some(({ isEncrypted }) => isEncrypted) && { description: ENCRYPTED }),
        channel: channel.reference,
        messages: channel.referTo(ids),
        ...(results && this.replyOf(each, results)),
        ...(group && { 'x-redis': group }),
      };
    }
  }

  private replyOf(usages: Usages, results: Channel): Pick<AsyncApiOperation, 'reply'> {
    const ids = usages.flatMap(({ destination, result }) =>
      result ? [results.add(resultMessageOf(destination, result, this.schemas))] : [],
    );
    if (ids.length === 0) return {};
    return { reply: { channel: results.reference, messages: results.referTo(ids) } };
  }
}

/** Sorted, so that the order of an app's modules decides no id. */
function sortedGroups(usages: readonly Usage[], keyOf: (usage: Usage) => string): Usages[] {
  const groups = new Map<string, Usages>();
  for (const usage of usages) {
    const others = groups.get(keyOf(usage));
    groups.set(keyOf(usage), others ? [...others, usage] : [usage]);
  }
  return [...groups.keys()].sort().map((key) => groups.get(key)!);
}
