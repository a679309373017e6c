import { randomBytes } from 'node:crypto';
import type { FactoryProvider } from '@nestjs/common';
import { type AnyChannel, channelContract, templateOf } from '../contracts/channel-contract.js';
import { queueContract, type QueueContract } from '../contracts/queue-contract.js';
import { sourceContract, type SourceContract } from '../contracts/source-contract.js';
import { leavesOut, type Source } from '../contracts/source.js';
import type { StreamContract } from '../contracts/stream-contract.js';
import { Engine } from '../engine.js';
import { INSTANCE, InstanceOption, unknownInstance } from '../nest/instances.js';
import { OPTIONS } from '../nest/redis-messaging.module.js';
import { checkObject, flag, invalidOption, name, text } from '../options/checks.js';
import { connection } from '../options/connection-options.js';
import { duration, type Duration, durationFrom } from '../options/duration.js';
import type { ChannelMessage } from '../pubsub/redis-pubsub.js';
import { inspectEntry, presentEntry, type StreamEntry } from '../wire/entry.js';
import type { RawEntry } from '../wire/fields.js';
import type { StreamKeys } from '../wire/keys.js';
import { type DeadLetter, presentLetter } from '../wire/presented-letter.js';
import { Inspector } from './inspector.js';
import { type LocalServer, startLocalServer } from './local-server.js';
import { settle } from './settle.js';
import { TestClock } from './test-clock.js';
import { type Publication, type Push, type Sandbox, TestEngine } from './test-engine.js';
import { listWaiting, type WaitingMessage } from './waiting.js';

/** The options of `TestMessaging.start`. */
export interface TestMessagingOptions {
  /** A running server, on which the test gets a private prefix. Default: a server of its own. */
  url?: string | undefined;
}

/** The options of `TestMessaging.settled`. */
export interface SettledOptions {
  /** Default: `'4s'`, so that it can say what is unfinished before the test runner gives up. */
  timeout?: Duration;
}

/** The options of `TestMessaging.advance`. */
export interface AdvanceOptions extends SettledOptions {
  /** Makes every tick of each repeat. Default: `false`, so that the ticks become one, as missed ticks do. */
  eachTick?: boolean;
}

const SETTLED_CHECKS = { timeout: durationFrom(1) } as const;
const ADVANCE_CHECKS = { ...SETTLED_CHECKS, eachTick: flag } as const;
const SETTLE_TIMEOUT_MS = 4000;

/** The part of `@nestjs/testing`'s builder that is used. */
interface ModuleBuilder {
  overrideProvider(token: unknown): {
    useFactory(options: {
      factory: FactoryProvider['useFactory'];
      inject: FactoryProvider['inject'];
    }): unknown;
  };
}

/** A throwaway Redis for an app under test, and a view of what the app did with it. */
export class TestMessaging {
  /** Goes before every key and channel, ahead of the app's own prefix. `''` on a server of its own. */
  readonly prefix: string;
  private readonly inspector: Inspector;
  private readonly engines: TestEngine[] = [];
  private readonly clock: TestClock;
  private readonly publications: Publication[] = [];
  private readonly pushes: Push[] = [];
  private stopped: Promise<void> | undefined;

  private constructor(
    /** The server's URL. */
    readonly url: string,
    private readonly ownServer?: LocalServer,
  ) {
    this.prefix = ownServer ? '' : `test-${randomBytes(8).toString('hex')}:`;
    this.inspector = new Inspector(connection(url, 'TestMessaging.start: "url"').options);
    this.clock = new TestClock(this.engines, this.inspector, this.prefix);
  }

  /** Starts `redis-server` or `valkey-server` from `PATH`, or takes a private prefix at `url`. */
  static async start(options: TestMessagingOptions = {}): Promise<TestMessaging> {
    const { url } = checkObject({ url: text }, options, 'TestMessaging.start');
    if (url === undefined) {
      const server = await startLocalServer();
      return new TestMessaging(server.url, server);
    }
    const messaging = new TestMessaging(url);
    await messaging.inspector.ping();
    return messaging;
  }

  /** Points the app that `builder` compiles at this Redis, with no backoff. Apps can share one. */
  attach<Builder extends ModuleBuilder>(builder: Builder): Builder {
    if (typeof builder?.overrideProvider !== 'function') {
      throw invalidOption(
        'TestMessaging.attach takes what Test.createTestingModule() returns, before compile().',
      );
    }
    const sandbox: Sandbox = {
      url: this.url,
      prefix: this.prefix,
      notePublished: (publication) => void this.publications.push(publication),
      notePushed: (push) => void this.pushes.push(push),
    };
    const factory = (appOptions: unknown, instance: string): Engine => {
      const engine = new TestEngine(appOptions, sandbox, instance);
      engine.setSkew(this.clock.skew);
      this.engines.push(engine);
      return engine;
    };
    builder.overrideProvider(Engine).useFactory({ factory, inject: [OPTIONS, INSTANCE] });
    return builder;
  }

  /**
   * Resolves once the attached apps have finished all their work: retries, follow-on messages,
   * dead-letter handlers, broadcasts and scheduled messages that are due. A suspended message counts as finished.
   */
  async settled(options: SettledOptions = {}): Promise<void> {
    const { timeout = SETTLE_TIMEOUT_MS } = checkObject(
      SETTLED_CHECKS,
      options,
      'TestMessaging.settled',
    );
    this.requireApp();
    await settle(this.engines, this.inspector, timeout);
  }

  /**
   * Makes all that falls due in that time happen, in order, with no real waiting: schedules, repeats,
   * retries, sleeps and timeouts. A repeat ticks once, at the last of its times, unless `eachTick` is set.
   * `Date` doesn't move. `timeout` is for the work at each due time.
   */
  async advance(time: Duration, options: AdvanceOptions = {}): Promise<void> {
    const { timeout = SETTLE_TIMEOUT_MS, eachTick = false } = checkObject(
      ADVANCE_CHECKS,
      options,
      'TestMessaging.advance',
    );
    this.requireApp();
    await this.clock.advance(duration(time, 'TestMessaging.advance: the time'), timeout, eachTick);
  }

  /** The messages of a stream that are scheduled or suspended, and its repeats, earliest first. */
  async scheduled<Input = unknown>(
    stream: string | SourceContract<Input>,
    options: InstanceOption = {},
  ): Promise<WaitingMessage<Input>[]> {
    return (await listWaiting(
      this.requireApp(options).runtime,
      this.sourceOf(stream, options),
    )) as WaitingMessage<Input>[];
  }

  /** The messages that have entered a stream, oldest first, with payloads as they were sent. */
  async added<Input = unknown>(
    stream: string | StreamContract<Input, unknown>,
    options: InstanceOption = {},
  ): Promise<StreamEntry<Input>[]> {
    const { keys, contract } = this.sourceOf(stream, options);
    if (keys.list || this.isQueue(keys.name)) {
      throw invalidOption(`TestMessaging.added: "${keys.name}" is a queue. Use pushed().`);
    }
    return (await this.entriesOf(keys, options)).flatMap(([id, fields]) => {
      const entry = presentEntry(id, inspectEntry(fields, contract, Infinity));
      return leavesOut({ keys, contract }, entry.type) ? [] : [entry as StreamEntry<Input>];
    });
  }

  /** The jobs that the apps have pushed to a queue, oldest first, as they were sent. */
  pushed<Input = unknown>(queue: string | QueueContract<Input, unknown>): Input[] {
    this.requireApp();
    const { name } = queueContract(queue, 'TestMessaging.pushed: the queue');
    return this.pushes.filter((each) => each.queue === name).map((each) => each.read() as Input);
  }

  /** The dead letters of a stream or a queue, of every group, oldest first. */
  async deadLetters<Input = unknown>(
    stream: string | SourceContract<Input>,
    options: InstanceOption = {},
  ): Promise<DeadLetter<Input>[]> {
    const { keys, contract } = this.sourceOf(stream, options);
    return (await this.entriesOf(keys.deadLetterKeys, options)).map(
      ([id, fields]) =>
        presentLetter(id.toString(), fields, contract, Infinity)[0] as DeadLetter<Input>,
    );
  }

  /** What the apps have published, in order: on one channel, on a contract's, or on all. */
  published<Input = unknown>(
    channel?: string | AnyChannel<Input, unknown>,
  ): ChannelMessage<Input>[] {
    this.requireApp();
    const isWanted = channel === undefined ? () => true : matcherOf(channel);
    return this.publications
      .filter((each) => isWanted(each.channel))
      .map((each) => ({
        channel: each.channel,
        payload: each.read() as Input,
      }));
  }

  /** Stops the apps' messaging, then ends the server or removes the private prefix's keys. */
  stop(): Promise<void> {
    return (this.stopped ??= this.cleanUp());
  }

  private async cleanUp(): Promise<void> {
    try {
      // A consumer that still ran would make its group again.
      await Promise.all(this.engines.map((engine) => engine.close()));
      if (!this.ownServer) await this.inspector.removeKeys(this.prefix);
    } finally {
      await this.inspector.close();
      await this.ownServer?.stop();
    }
  }

  private async entriesOf(keys: StreamKeys, options: InstanceOption): Promise<RawEntry[]> {
    const cipher = this.requireApp(options).runtime.cipherOf(keys).lenient;
    const entries = await this.inspector.entriesOf(keys.stream);
    return entries.map(([id, fields]) => [id, cipher.decryptEntry(fields)]);
  }

  private sourceOf(stream: unknown, options: InstanceOption): Source {
    return this.requireApp(options).runtime.sourceOf(
      sourceContract(stream, 'TestMessaging: the stream'),
    );
  }

  private isQueue(name: string): boolean {
    return this.engines
      .flatMap(({ consumers }) => consumers.all)
      .some(({ handler }) => handler.kind === 'queue' && handler.group === name);
  }

  private requireApp(options: InstanceOption = {}): TestEngine {
    const { instance } = checkObject({ instance: name }, options, 'TestMessaging');
    if (this.stopped) throw invalidOption('TestMessaging was used after its stop().');
    const engine = this.engines.find((each) => each.instance === (instance ?? ''));
    if (engine) return engine;
    if (instance) throw unknownInstance(instance, 'TestMessaging: the call');
    if (this.engines[0]) return this.engines[0];
    throw invalidOption(
      'TestMessaging has no app. Give attach() a testing module that imports RedisMessagingModule, and await its compile().',
    );
  }
}

function matcherOf(channel: unknown): (name: string) => boolean {
  const contract = channelContract(channel, 'TestMessaging.published: the channel');
  if (contract.params.length === 0) return (name) => name === contract.name;
  const template = templateOf(contract.name);
  return (name) => template.parse(name) !== undefined;
}
