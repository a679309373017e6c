import { performance } from 'node:perf_hooks';
import { RedisMessagingAdmin } from './admin/redis-messaging-admin.js';
import { sleep, within } from './async/timers.js';
import type { Settings } from './options/module-options.js';
import { type BroadcastDefinition, BroadcastListener } from './pubsub/broadcast-listener.js';
import { RedisPubSub } from './pubsub/redis-pubsub.js';
import { Subscriptions } from './pubsub/subscriptions.js';
import { RedisQueues } from './queues/redis-queues.js';
import { isOutage } from './redis/call-error.js';
import { awaitServer, bootFailure, inspectServer, warningsOf } from './redis/server-check.js';
import { Runtime } from './runtime.js';
import { Promoter } from './schedules/promoter.js';
import { Scheduler } from './schedules/scheduler.js';
import { LAST_WORD } from './streams/consumer.js';
import { Consumers } from './streams/consumers.js';
import { Producer } from './streams/producer.js';
import { RedisStreams } from './streams/redis-streams.js';
import { Retention } from './streams/retention.js';
import { findTelemetry } from './telemetry/find-telemetry.js';

/** All of the messaging, without Nest. Its life is `connect`, `start`, `drain`, then `close`. */
export class Engine {
  /** From when the handlers have started until they are told to stop. */
  isRunning: boolean = false;
  readonly runtime: Runtime;
  readonly consumers: Consumers;
  readonly streams: RedisStreams;
  readonly queues: RedisQueues;
  readonly pubsub: RedisPubSub;
  readonly admin: RedisMessagingAdmin;
  private readonly subscriptions: Subscriptions;
  private readonly retention: Retention;
  private readonly promoter: Promoter;
  private listeners: BroadcastListener[] = [];
  private readonly stopping: AbortController = new AbortController();
  private prepared: Promise<void> = Promise.resolve();
  private drained: Promise<void> | undefined;
  private deadline: number = 0;

  constructor(private readonly settings: Settings) {
    this.runtime = new Runtime(settings);
    this.subscriptions = new Subscriptions(this.runtime);
    this.retention = new Retention(this.runtime);
    this.consumers = new Consumers(this.runtime, this.retention);
    this.promoter = new Promoter(this.runtime);
    const producer = new Producer(this.runtime, this.retention);
    const scheduler = new Scheduler(this.runtime, producer, this.promoter);
    this.streams = new RedisStreams(this.runtime, producer, scheduler, this.consumers);
    this.queues = new RedisQueues(this.runtime, producer);
    this.pubsub = new RedisPubSub(this.runtime, this.subscriptions);
    this.admin = new RedisMessagingAdmin(this.runtime);
  }

  /** Checks the server and makes the groups. With no `bootTimeout`, that goes on in the background. */
  async connect(): Promise<void> {
    await this.joinTelemetry();
    const { bootTimeout } = this.settings;
    if (bootTimeout > 0) await this.orClose(this.prepareWithin(bootTimeout));
    else this.prepared = this.prepareInBackground();
  }

  /** Starts the handlers. Broadcasts come first, so that they hear what the stream handlers publish. */
  async start(broadcasts: readonly BroadcastDefinition[]): Promise<void> {
    await this.joinTelemetry();
    if (this.stopping.signal.aborted) return;
    this.listeners = broadcasts.map(
      (handler): BroadcastListener =>
        new BroadcastListener(this.runtime, this.subscriptions, handler),
    );
    const confirmed = Promise.all(
      this.listeners.map((listener): Promise<void> => listener.confirmed),
    );
    if (this.settings.bootTimeout > 0) await this.orClose(this.awaitBroadcasts(confirmed));
    else confirmed.catch((error): void => this.runtime.reportError('subscribing', error));

    void this.prepared.then((): void => {
      if (this.stopping.signal.aborted) return;
      this.isRunning = true;
      this.consumers.start();
      this.retention.start();
      this.promoter.start();
    });
  }

  /** Resolves once the broadcast handlers have finished with all that was published before the call. */
  async broadcastsHandled(): Promise<void> {
    await this.subscriptions.catchUp();
    await Promise.all(this.listeners.map((listener): Promise<void> => listener.idle()));
  }

  /** Stops the handlers, then completes the Observables. Writes still work afterwards. */
  drain(): Promise<void> {
    return (this.drained ??= this.stopHandlers());
  }

  /** Lets waiting writes finish, and closes every connection. */
  async close(): Promise<void> {
    await this.drain();
    await within(
      Math.max(this.deadline - performance.now(), LAST_WORD),
      this.runtime.writes.idle(),
    );
    await this.disconnect();
  }

  /** Tried at both ends of the boot, since a provider's own hook may be what starts the SDK. */
  private async joinTelemetry(): Promise<void> {
    this.runtime.telemetry ??= await findTelemetry(this.runtime, this.consumers, this.admin);
  }

  private async disconnect(): Promise<void> {
    await Promise.all(this.runtime.servers.map((server): Promise<void> => server.close()));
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
    for (;;) {
      for (const server of this.runtime.servers) await awaitServer(server, deadline);
      try {
        return await this.prepare();
      } catch (error) {
        if (!isOutage(error) || performance.now() >= deadline) throw error;
        await sleep(50);
      }
    }
  }

  private async prepareInBackground(): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      await this.runtime.server.connectionFor('').ready();
      try {
        return await this.prepare();
      } catch (error) {
        this.runtime.reportError('starting', error);
        await sleep(1000, signal);
      }
    }
  }

  private async awaitBroadcasts(confirmed: Promise<unknown>): Promise<void> {
    if (await within(this.settings.bootTimeout, confirmed)) return;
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

  private async stopHandlers(): Promise<void> {
    this.stopping.abort();
    this.isRunning = false;
    this.retention.stop();
    this.promoter.stop();
    this.deadline = performance.now() + this.settings.shutdownTimeout;
    // Broadcast handlers listen until the stream handlers, which may publish, have finished.
    await this.consumers.stop(this.deadline);
    await Promise.all(
      this.listeners.map((listener): Promise<void> => listener.stop(this.deadline)),
    );
    this.runtime.ended.open();
  }
}
