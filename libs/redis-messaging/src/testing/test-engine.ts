import type { StreamStats } from '../admin/stream-stats.js';
import { oneChannel } from '../contracts/channel-contract.js';
import { queueContract } from '../contracts/queue-contract.js';
import { streamContract } from '../contracts/stream-contract.js';
import { Engine } from '../engine.js';
import { invalidMessage } from '../errors.js';
import { isObject } from '../options/checks.js';
import { checkModuleOptions, type Settings } from '../options/module-options.js';
import { readMessage } from '../pubsub/channel-matcher.js';
import { asRead, decodeEntry, encodeEntry } from '../wire/entry.js';
import type { StreamKeys } from '../wire/keys.js';
import { bytesOnChannel } from './channel-message.js';

/** A published message. It is decoded only on demand, so that a codec can't fail the app's call. */
export interface Publication {
  readonly channel: string;
  read(): unknown;
}

/** A pushed job, which is decoded on demand too. */
export interface Push {
  readonly queue: string;
  read(): unknown;
}

/** Where the apps of one test run, and who hears of what they publish and push. */
export interface Sandbox {
  readonly url: string;
  /** Goes before every key and channel, ahead of the app's own prefix. */
  readonly prefix: string;
  notePublished(publication: Publication): void;
  notePushed(push: Push): void;
}

/** The real engine, held inside a sandbox and with no backoff. */
export class TestEngine extends Engine {
  /** Grows with each publish, push and event, which leave no lasting mark on a stream's length. */
  activity = 0;
  hasEnded = false;
  /** Contracts whose name is already a whole key. */
  private readonly exact = new WeakSet<object>();

  constructor(
    appOptions: unknown,
    private readonly sandbox: Sandbox,
  ) {
    super(settingsIn(sandbox, appOptions));
    this.runtime.events.subscribe(() => this.activity++);
    this.runtime.ended.onOpen(() => void (this.hasEnded = true));
    this.confineForeignNames();
    this.removeBackoff();
    this.recordPublishing();
    this.recordPushing();
  }

  /** Goes by key, since a stream of dead letters can't always be found by its name. */
  statsAt({ stream, list }: StreamKeys): Promise<StreamStats> {
    const contract = list ? queueContract(list, 'A list') : streamContract(stream, 'A stream');
    this.exact.add(contract);
    return this.admin.stats(contract);
  }

  /** On a shared server, a `prefix: false` contract would name another program's real stream. */
  private confineForeignNames(): void {
    const prefixOf = this.runtime.prefixOf.bind(this.runtime);
    this.runtime.prefixOf = (contract) =>
      this.exact.has(contract) ? '' : prefixOf(contract) || this.sandbox.prefix;
  }

  private removeBackoff(): void {
    const register = this.consumers.register.bind(this.consumers);
    this.consumers.register = (declared) =>
      register({ ...declared, options: { ...declared.options, backoff: noBackoff } });
  }

  /** A subscription of the test's own would raise the count that `publish` gives the app. */
  private recordPublishing(): void {
    const publish = this.pubsub.publish.bind(this.pubsub);
    this.pubsub.publish = async (channel, payload) => {
      const contract = oneChannel(channel, 'RedisPubSub.publish: the channel');
      const bytes = bytesOnChannel(contract, payload, this.runtime.settings.maxMessageBytes);
      const count = await publish(channel, payload);
      this.activity++;
      const read = (): unknown =>
        readMessage({ ...contract, schema: undefined }, bytes, invalidMessage);
      this.sandbox.notePublished({ channel: contract.name, read });
      return count;
    };
  }

  /** A finished job leaves nothing in Redis for the test to read. */
  private recordPushing(): void {
    const push = this.queues.push.bind(this.queues);
    this.queues.push = async (queue, payload) => {
      const contract = queueContract(queue, 'RedisQueues.push: the queue');
      const { maxMessageBytes } = this.runtime.settings;
      const fields = asRead(encodeEntry({ payload }, contract, maxMessageBytes));
      const length = await push(queue, payload);
      this.activity++;
      const read = (): unknown => decodeEntry(fields, contract, Infinity).payload;
      this.sandbox.notePushed({ queue: contract.name, read });
      return length;
    };
  }
}

function noBackoff(): number {
  return 0;
}

function settingsIn({ url, prefix }: Sandbox, appOptions: unknown): Settings {
  const settings = checkModuleOptions(
    isObject(appOptions)
      ? { ...appOptions, connection: url, pubsubConnection: undefined, replicas: 0 }
      : appOptions,
  );
  return {
    ...settings,
    prefix: prefix + settings.prefix,
    overrides: settings.overrides.map((each) => ({ ...each, backoff: noBackoff })),
    // What was added must still be there when the test looks.
    retention: new Map(),
  };
}
