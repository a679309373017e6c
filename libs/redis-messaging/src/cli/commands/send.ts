import { defineQueue } from '../../contracts/queue-contract.js';
import { defineStream, type StreamContract } from '../../contracts/stream-contract.js';
import { invalidOption, literal, name as checkName } from '../../options/checks.js';
import type { AddOptions } from '../../options/write-options.js';
import { textCodec } from '../../wire/codec.js';
import { plural } from '../../wire/format.js';
import { encodeText } from '../../wire/message.js';
import type { Command, Invocation } from '../command.js';
import type { Flags } from '../flags.js';
import { suggestionFor } from '../lookup.js';
import { payloadOf } from '../payload.js';
import { parseDuration } from '../times.js';

const PAYLOAD_HELP = 'The payload is JSON, or else a string. "-" reads it from stdin.';

/** JSON travels as it was typed, so that a 64-bit id keeps its digits and stays a number. */
const VERBATIM = { codec: textCodec } as const;

export const add: Command = {
  name: 'add',
  usage: '<stream> <payload>',
  arity: [2, 2],
  summary: 'Add a message to a stream, or a job to a queue',
  details: [PAYLOAD_HELP],
  examples: [
    `orders '{"id":8412}' --key customer-7`,
    `order-events '{"orderId":8412}' --type paid`,
    'emails - --queue < job.json',
  ],
  flags: ['text', 'queue', 'type', 'key', 'tenant', 'header', 'dedupe-key', 'ttl'],
  async run(invocation): Promise<void> {
    const {
      engine,
      flags,
      terminal,
      words: [name, typed = ''],
    } = invocation;
    const options = addOptionsOf(flags);
    const { kind, groups, exists } = await engine.admin.describe(name);
    const warnIfUnread = async (): Promise<void> => {
      if (groups.length > 0) return;
      const hint = exists ? '' : await suggestionFor(engine, name);
      terminal.note(['yellow', `"${name}" has no group yet, so nothing runs this message.${hint}`]);
    };
    if (flags.queue || kind === 'queue') {
      if ([flags.type, ...Object.values(options)].some((value) => value !== undefined))
        throw invalidOption(
          "A queue's job has no --type, --key, --tenant, --header, --dedupe-key or --ttl.",
        );
      const length = await engine.queues.push(
        defineQueue(name, VERBATIM),
        await payloadOf(invocation, typed, encodeText),
      );
      terminal.result({ length }, () =>
        terminal.line(`Pushed. The queue held ${plural(length, 'job')}.`),
      );
      return warnIfUnread();
    }

    const payload = await payloadOf(invocation, typed, (text) => JSON.stringify(text));
    if (exists && flags.type === undefined) await warnIfTyped(invocation);
    const id = await engine.streams.add(contractOf(name, flags), payload, options);
    terminal.result({ id }, () => terminal.line(id));
    return warnIfUnread();
  },
};

export const publish: Command = {
  name: 'publish',
  usage: '<channel> <payload>',
  arity: [2, 2],
  summary: 'Publish a message to a channel',
  details: [PAYLOAD_HELP],
  examples: ['user:42:events refresh'],
  flags: ['text'],
  async run(invocation): Promise<void> {
    const {
      engine,
      terminal,
      words: [name, typed = ''],
    } = invocation;
    // Not from defineChannel, which would read braces in the name as parameters.
    const channel = {
      kind: 'channel',
      name: literal(name, 'The channel'),
      params: [],
      ...VERBATIM,
    } as const;
    const subscriptions = await engine.pubsub.publish(
      channel,
      await payloadOf(invocation, typed, encodeText),
    );
    terminal.result({ subscriptions }, () =>
      terminal.line(`Reached ${plural(subscriptions, 'subscription')}.`),
    );
  },
};

function contractOf(stream: string, { type }: Flags): StreamContract<string> {
  if (type === undefined) return defineStream(stream, VERBATIM);
  const types = [checkName(type, '--type')];
  return defineStream<Record<string, string>>(stream, { ...VERBATIM, types }).types[type]!;
}

/** Only a warning, since the app's contract may have a `defaultType`. */
async function warnIfTyped({ engine, terminal, words: [stream] }: Invocation): Promise<void> {
  const [newest] = await engine.admin.entries(stream, { limit: 1 });
  if (newest?.type === undefined) return;
  terminal.note([
    'yellow',
    `The entries of "${stream}" have types. With no --type, this message becomes a dead letter, unless the contract has a "defaultType".`,
  ]);
}

function addOptionsOf({ key, tenant, header, ttl, 'dedupe-key': dedupeKey }: Flags): AddOptions {
  const pairs = header?.map((typed): [string, string] => {
    const [, name, value] = /^\s*([^=:\s]+)\s*[=:]\s*(.*)$/s.exec(typed) ?? [];
    if (name === undefined) throw invalidOption('Write --header as name=value.');
    return [name, value!];
  });
  return {
    key,
    tenant,
    dedupeKey,
    headers: pairs && Object.fromEntries(pairs),
    ttl: ttl === undefined ? ttl : parseDuration(ttl, '--ttl'),
  };
}
