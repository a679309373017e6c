import type { INestApplicationContext, ModuleMetadata, Provider } from '@nestjs/common';
import { Redis } from 'ioredis';
import {
  type MessageContext,
  RedisMessagingModule,
  type RedisMessagingOptions,
} from 'nestjs-redis-messaging';
import type { Observable } from 'rxjs';
import {
  type RedisCluster,
  startCluster,
  type StartClusterOptions,
} from '../../tools/redis/cluster.js';
import { type RedisServer, startRedis, type StartRedisOptions } from '../../tools/redis/index.js';
import {
  type SentinelGroup,
  startSentinel,
  type StartSentinelOptions,
} from '../../tools/redis/sentinel.js';
import { App, compile } from './app.js';
import { type Behaviour, type HandlerOptions, type Recorder, streamHandler } from './handlers.js';
import type { LogLine } from './logs.js';
import { type GroupView, viewGroup } from './outside-view.js';
import { FaultProxy } from './proxy.js';
import type { Topology } from './topology.js';
import { until } from './until.js';
import type { WorkerRun } from './worker-protocol.js';
import { Worker } from './worker.js';

export const GROUP = 'billing';

type ModuleOptions = Partial<RedisMessagingOptions>;

/** Holds a handler in mid-run until the test opens it. */
export interface Gate {
  opened: Promise<void>;
  open(): void;
}

/** One test's names, apps and processes. Whatever it starts, it ends. */
export class Scenario {
  readonly stream: string;
  readonly channel: string;
  /** An outside program's client. */
  readonly redis: Redis;
  readonly connection: Topology['connection'];
  readonly logs: LogLine[] = [];
  private readonly gates: Gate[] = [];
  private readonly cleanUps: (() => unknown)[] = [];
  private hasEnded = false;

  constructor(
    topology: Topology,
    readonly id: string,
  ) {
    this.redis = topology.client;
    this.connection = topology.connection;
    this.stream = `${id}-orders`;
    this.channel = `${id}-news`;
  }

  /** A handler on this test's stream. */
  handler(
    options: Partial<HandlerOptions> = {},
    behave?: Behaviour<MessageContext>,
  ): Recorder<MessageContext> {
    return streamHandler(this.stream, { group: GROUP, ...options }, behave);
  }

  module(options: ModuleOptions = {}): ReturnType<typeof RedisMessagingModule.forRoot> {
    return RedisMessagingModule.forRoot({ connection: this.connection, ...options });
  }

  async boot(providers: Provider[] = [], options: ModuleOptions = {}): Promise<App> {
    return this.bootModule({ imports: [this.module(options)], providers });
  }

  async bootModule(metadata: ModuleMetadata): Promise<App> {
    return this.start(await compile(metadata));
  }

  /** An app whose boot fails is not closed, as in real use: it has to leave nothing open. */
  async start(nest: INestApplicationContext): Promise<App> {
    const app = new App(nest);
    await nest.init();
    this.defer(() => app.close());
    return app;
  }

  /** Boots a process with a handler on this test's stream. */
  async worker(
    options: { module?: ModuleOptions; handler?: Partial<HandlerOptions>; step?: string },
    behave?: Behaviour<WorkerRun>,
  ): Promise<Worker> {
    const module = { connection: this.connection, ...options.module };
    const handler = { group: GROUP, ...options.handler };
    const worker = new Worker({ ...options, module, stream: this.stream, handler }, behave);
    this.defer(() => worker.kill());
    await worker.ready();
    return worker;
  }

  /** A single server for this test alone, to configure, inspect whole or break. */
  async server(options?: StartRedisOptions): Promise<RedisServer> {
    return this.own(await startRedis(options));
  }

  async cluster(options?: StartClusterOptions): Promise<RedisCluster> {
    return this.own(await startCluster(options));
  }

  async sentinel(options?: StartSentinelOptions): Promise<SentinelGroup> {
    return this.own(await startSentinel(options));
  }

  client(url: string): Redis {
    // Specs aren't type-checked, and with no URL ioredis would go to a server that isn't ours.
    if (!url) throw new Error('Give t.client the URL of a server that the test started.');
    const client = new Redis(url);
    this.defer(() => client.disconnect());
    return client;
  }

  async proxy(server: RedisServer): Promise<FaultProxy> {
    const proxy = await FaultProxy.start(server.port);
    this.defer(() => proxy.stop());
    return proxy;
  }

  gate(): Gate {
    let open!: () => void;
    const gate = { opened: new Promise<void>((resolve) => (open = resolve)), open };
    this.gates.push(gate);
    return gate;
  }

  /** Subscribes, and gives the array that the values arrive in. */
  collect<T>(source: Observable<T>): T[] {
    const values: T[] = [];
    const subscription = source.subscribe((value) => values.push(value));
    this.defer(() => subscription.unsubscribe());
    return values;
  }

  view(group: string = GROUP): Promise<GroupView> {
    return viewGroup(this.redis, this.stream, group);
  }

  /** Waits until Redis holds nothing unread or pending for the group, so nothing can run again. */
  async drained(group: string = GROUP): Promise<void> {
    await until(async () => {
      const { pending, unread } = await this.view(group);
      return pending.length + unread.length === 0;
    });
  }

  logged(level: LogLine['level'], pattern: RegExp): LogLine[] {
    return this.logs.filter((line) => line.level === level && pattern.test(line.text));
  }

  /** Runs when the test ends, last in, first out. */
  defer(cleanUp: () => unknown): void {
    if (!this.hasEnded) return void this.cleanUps.push(cleanUp);
    // A body that has passed its deadline runs on, and nothing else would close what it starts.
    Promise.resolve()
      .then(cleanUp)
      .catch(() => undefined);
    throw new Error('The test has ended.');
  }

  async end(): Promise<void> {
    this.hasEnded = true;
    for (const gate of this.gates) gate.open();
    const failures: unknown[] = [];
    for (const cleanUp of this.cleanUps.toReversed()) {
      try {
        await cleanUp();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }

  private own<Servers extends Pick<Topology, 'stop'>>(servers: Servers): Servers {
    this.defer(() => servers.stop());
    return servers;
  }
}
