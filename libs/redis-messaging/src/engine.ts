import { performance } from 'node:perf_hooks';
import { RedisMessagingAdmin } from './admin/redis-messaging-admin.js';
import { within } from './async/timers.js';
import { Consumers } from './consumer/consumers.js';
import { FINAL_FLUSH_TIMEOUT_MS } from './consumer/consumer.js';
import type { DeclaredHandler } from './consumer/handler-definition.js';
import { ChildJobs } from './jobs/child-jobs.js';
import { EventRelay } from './jobs/cross-slot-events.js';
import { Jobs } from './jobs/jobs.js';
import type { Settings } from './options/module-options.js';
import { Producer } from './producer/producer.js';
import type { BroadcastDefinition } from './pubsub/broadcast-listener.js';
import { Broadcasts } from './pubsub/broadcasts.js';
import { RedisPubSub } from './pubsub/redis-pubsub.js';
import { Subscriptions } from './pubsub/subscriptions.js';
import { RedisQueues } from './queues/redis-queues.js';
import { isOutage } from './redis/call-error.js';
import { EvictionGuard } from './redis/eviction-guard.js';
import { throughOutages } from './redis/outages.js';
import { INDEX_SCHEDULE, SEND, SEND_RELAYED } from './redis/scripts.generated.js';
import type { Script } from './redis/script.js';
import {
  adviceOf,
  awaitServer,
  bootFailure,
  inspectServer,
  warningsOf,
} from './redis/server-check.js';
import { Retention } from './retention/retention.js';
import { Runtime } from './runtime.js';
import { Promoter } from './schedules/promoter.js';
import { Scheduler } from './schedules/scheduler.js';
import { RedisStreams } from './streams/redis-streams.js';
import { RelayWriter } from './streams/relay-writer.js';
import { TelemetryFinder } from './telemetry/telemetry-finder.js';
import { RedisHost } from './workflow/redis-host.js';
import { WorkflowInvoker } from './workflow/workflow-invoker.js';

/** The handlers of some modules, in the engine's terms. */
export interface Handlers {
  readonly streams: readonly DeclaredHandler[];
  readonly broadcasts: readonly BroadcastDefinition[];
}

/** Every new message, job, schedule and signal enters Redis by one of these. */
const NEW_WORK: ReadonlySet<Script> = new Set([SEND, SEND_RELAYED, INDEX_SCHEDULE]);

/** All of the messaging, without Nest. Its life is `register`, `connect`, `start`, `drain`, then `close`. */
export class Engine {
  /** From when the handlers have started until they are told to stop. */
  isRunning = false;
  readonly runtime: Runtime;
  readonly consumers: Consumers;
  readonly producer: Producer;
  readonly jobs: Jobs;
  readonly childJobs: ChildJobs;
  readonly relayWriter: RelayWriter;
  readonly streams: RedisStreams;
  readonly queues: RedisQueues;
  readonly pubsub: RedisPubSub;
  readonly admin: RedisMessagingAdmin;
  private readonly subscriptions: Subscriptions;
  private readonly broadcasts: Broadcasts;
  protected readonly retention: Retention;
  protected readonly promoter: Promoter;
  private readonly telemetry: TelemetryFinder;
  private readonly stopping = new AbortController();
  private prepared: Promise<void> = Promise.resolve();
  private consumersStopped: Promise<void> | undefined;
  private drained: Promise<void> | undefined;
  /** What is left of `shutdownTimeout`. The app's own hooks, between our steps, use none of it. */
  private shutdownTime: number;

  constructor(private readonly settings: Settings) {
    const { server, report } = (this.runtime = new Runtime(settings));
    if (!settings.allowEviction)
      server.evictionGuard = new EvictionGuard(NEW_WORK, adviceOf(server), report);
    this.subscriptions = new Subscriptions(this.runtime);
    this.retention = new Retention(this.runtime);
    const producer = (this.producer = new Producer(this.runtime, this.retention));
    this.childJobs = new ChildJobs(this.runtime, producer, this.retention);
    this.consumers = new Consumers(this.runtime, this.retention, (parts) => {
      const host = new RedisHost(this.runtime, this.childJobs, parts);
      return new WorkflowInvoker(parts.handler, host, parts);
    });
    this.promoter = new Promoter(this.runtime);
    this.jobs = new Jobs(this.runtime, producer);
    this.runtime.onCrossSlotEvents = new EventRelay(this.runtime).relaySoon;
    const scheduler = new Scheduler(this.runtime, producer, this.promoter);
    this.relayWriter = new RelayWriter(this.runtime, this.retention, scheduler);
    this.streams = new RedisStreams(this.runtime, producer, scheduler, this.consumers, this.jobs);
    this.queues = new RedisQueues(this.runtime, producer);
    this.pubsub = new RedisPubSub(this.runtime, this.subscriptions);
    this.admin = new RedisMessagingAdmin(this.runtime, { producer, scheduler, jobs: this.jobs });
    this.broadcasts = new Broadcasts(this.runtime, this.subscriptions);
    this.telemetry = new TelemetryFinder(this.runtime, this.consumers, this.admin);
    this.shutdownTime = settings.shutdownTimeout;
  }

  /** Takes the handlers that are known before `connect`. */
  register({ streams, broadcasts }: Handlers): void {
    for (const handler of streams) this.consumers.register(handler);
    void this.broadcasts.add(broadcasts);
  }

  /** Takes later handlers, all or none. During the boot, they start when the others do. */
  async add({ streams, broadcasts }: Handlers): Promise<void> {
    try {
      await this.awaitBroadcasts(this.broadcasts.add(broadcasts));
      if (!this.stopping.signal.aborted) await this.consumers.addAll(streams);
      this.declareRepeats();
    } catch (error) {
      await this.broadcasts.remove(broadcasts, performance.now());
      throw error;
    }
  }

  /** Checks the server and makes the groups. With no `bootTimeout`, that goes on in the background. */
  async connect(): Promise<void> {
    await this.telemetry.look();
    const { bootTimeout, encryption } = this.settings;
    if (encryption && encryption.current === undefined) {
      const message = '"encryption" has no "current" key, so this process writes in the clear.';
      this.runtime.report({ type: 'warning', message });
    }
    if (bootTimeout > 0) await this.orClose(this.prepareWithin(bootTimeout));
    else this.prepared = this.prepareInBackground();
  }

  /** Starts the handlers. Broadcasts come first, so that they hear what the stream handlers publish. */
  async start(): Promise<void> {
    // A provider's own hook may be what has started the SDK, or called `consume`.
    await this.telemetry.look();
    if (this.stopping.signal.aborted) return;
    this.beforeStart();
    await this.orClose(this.awaitBroadcasts(this.broadcasts.start()));

    void this.prepared.then(() => {
      if (this.stopping.signal.aborted) return;
      this.isRunning = true;
      this.consumers.start();
      this.retention.start();
      this.promoter.start();
      this.declareRepeats();
    });
  }

  /** Resolves once the broadcast handlers have finished with all that was published before the call. */
  broadcastsHandled(): Promise<void> {
    return this.broadcasts.idle();
  }

  /** Stops the stream handlers. Broadcasts, Observables and writes still work afterwards. */
  stopConsuming(): Promise<void> {
    return (this.consumersStopped ??= this.stopConsumers());
  }

  /** Completes the Observables and live replays, and those that start later at once. */
  endObservables(): void {
    this.runtime.ended.open();
  }

  /** Stops every handler, then completes the Observables. Writes still work afterwards. */
  drain(): Promise<void> {
    return (this.drained ??= this.stopHandlers());
  }

  /** Lets waiting writes finish, and closes every connection. */
  async close(): Promise<void> {
    await this.drain();
    await within(Math.max(this.shutdownTime, FINAL_FLUSH_TIMEOUT_MS), this.runtime.writes.idle());
    await this.beforeDisconnect();
    await this.disconnect();
  }

  /** An app has declared its handlers by now. */
  protected beforeStart(): void {
    this.consumers.warnOfUnusedOptions();
  }

  /** Runs in `close`, once the handlers have stopped and the writes have settled. */
  protected beforeDisconnect(): Promise<void> {
    return Promise.resolve();
  }

  private declareRepeats(): void {
    if (!this.isRunning) return;
    for (const { handler, consumer } of this.consumers.all) {
      const { source, group, recurrence } = handler;
      if (recurrence && consumer) this.promoter.declare(source.keys, group, recurrence);
    }
  }

  private async disconnect(): Promise<void> {
    await Promise.all([this.jobs.close(), ...this.runtime.servers.map((server) => server.close())]);
  }

  private async prepare(): Promise<void> {
    const { server, pubsubServer } = this.runtime;
    const info = await inspectServer(server);
    if (pubsubServer !== server) await inspectServer(pubsubServer);
    await this.consumers.createGroups();
    for (const message of warningsOf(info, server))
      this.runtime.report({ type: 'warning', message });
  }

  private async prepareWithin(timeout: number): Promise<void> {
    const deadline = performance.now() + timeout;
    const prepare = async (): Promise<void> => {
      for (const server of this.runtime.servers) await awaitServer(server, deadline);
      await this.prepare();
    };
    await throughOutages(prepare, { deadline }).catch((error: Error) => {
      if (!isOutage(error)) throw error;
      throw bootFailure(
        `Redis at ${this.runtime.server.address} was not ready in time (${error.message}). Start the app again, or raise "bootTimeout".`,
      );
    });
  }

  private prepareInBackground(): Promise<void> {
    const prepare = async (): Promise<void> => {
      await this.runtime.server.connectionFor('').ready();
      await this.prepare();
    };
    const shouldRetry = (error: unknown): boolean => {
      this.runtime.reportError('starting', error);
      return true;
    };
    return throughOutages(prepare, { shouldRetry, longestPause: 1000 }, this.stopping.signal);
  }

  private async awaitBroadcasts(confirmed: Promise<unknown>): Promise<void> {
    const { bootTimeout } = this.settings;
    if (bootTimeout === 0) {
      confirmed.catch((error) => this.runtime.reportError('subscribing', error));
      return;
    }
    if (await within(bootTimeout, confirmed)) return;
    throw bootFailure(
      `Redis at ${this.runtime.pubsubServer.address} did not confirm the @Broadcast subscriptions in time. Check that it takes another connection, or raise "bootTimeout".`,
    );
  }

  /** Nest runs no shutdown hook after a failed boot, and an open socket would keep the process up. */
  private async orClose(step: Promise<void>): Promise<void> {
    try {
      await step;
    } catch (error) {
      await this.disconnect();
      await this.drain();
      throw error;
    }
  }

  private stopConsumers(): Promise<void> {
    this.stopping.abort();
    this.isRunning = false;
    this.retention.stop();
    this.promoter.stop();
    return this.inShutdownTime((deadline) => this.consumers.stop(deadline));
  }

  private async stopHandlers(): Promise<void> {
    // Broadcast handlers listen until the stream handlers, which may publish, have finished.
    await this.stopConsuming();
    await this.inShutdownTime((deadline) => this.broadcasts.stop(deadline));
    this.endObservables();
  }

  private async inShutdownTime(stop: (deadline: number) => Promise<void>): Promise<void> {
    const deadline = performance.now() + this.shutdownTime;
    await stop(deadline);
    this.shutdownTime = Math.max(deadline - performance.now(), 0);
  }
}
