import { expect } from '@jest/globals';
import {
  type MessageContext,
  QueueHandler,
  type RedisMessagingOptions,
  RedisQueues,
} from 'nestjs-redis-messaging';
import type { App } from './app.js';
import { broadcastHandler, range, type Recorder, recorder, streamHandler } from './handlers.js';
import { GROUP, type Scenario } from './scenario.js';
import { until } from './until.js';

const ROUND = 20;
/** A message whose delivery was lost with its server comes back once its lease has run out. */
const LEASE = '2s';

/** An app that uses every kind of messaging, to show that each goes on when servers change. */
export class Traffic {
  app!: App;
  /** The names that `round` writes to. All have the hash tag, and so are on one master. */
  private readonly names: Record<'stream' | 'ordered' | 'later' | 'queue', string>;
  private readonly durable: Recorder<MessageContext>[];
  private readonly listeners: Recorder<unknown>[];
  private sent = 0;

  constructor(
    private readonly t: Scenario,
    tag: string,
  ) {
    const [stream, ordered, later, queue] = ['stream', 'ordered', 'later', 'queue'].map(
      (kind) => `{${tag}}:${kind}`,
    ) as [string, string, string, string];
    this.names = { stream, ordered, later, queue };
    this.durable = [
      streamHandler(stream, { group: GROUP }),
      streamHandler(ordered, { group: GROUP, ordered: true }),
      streamHandler(later, { group: GROUP }),
      recorder(QueueHandler(queue) as MethodDecorator),
    ];
    this.listeners = [broadcastHandler(t.channel), broadcastHandler(`${t.channel}*`)];
  }

  async boot(options: Partial<RedisMessagingOptions>): Promise<this> {
    const providers = [...this.durable, ...this.listeners];
    this.app = await this.t.boot(providers, { lease: LEASE, sendTimeout: '30s', ...options });
    return this;
  }

  /** Resolves once Redis has accepted some more of each durable kind. */
  async write(): Promise<void> {
    const { streams, nest } = this.app;
    const { stream, ordered, later, queue } = this.names;
    const writes = range(ROUND).flatMap(() => {
      const n = this.sent++;
      return [
        streams.add(stream, n),
        streams.add(ordered, n, { key: 'one' }),
        streams.schedule(later, n, { delay: '200ms' }),
        nest.get(RedisQueues).push(queue, n),
      ];
    });
    await Promise.all(writes);
  }

  /** Waits until all that was written has been handled, and a new broadcast has been heard. */
  async arrived(): Promise<void> {
    const seen = (): number[][] => this.durable.map(({ payloads }) => [...new Set(payloads)]);
    const counts = (): number[] => seen().map(({ length }) => length);
    await until(() => counts().every((count) => count === this.sent), 20_000).catch(() => {
      expect(counts()).toEqual(this.durable.map(() => this.sent));
    });
    expect(seen()[1]).toEqual(range(this.sent));

    // A broadcast may be missed while the subscriber is away, so it is repeated until heard.
    const news = `after ${this.sent}`;
    await until(async () => {
      await this.app.pubsub.publish(this.t.channel, news);
      return this.listeners.every(({ payloads }) => payloads.includes(news));
    });
  }

  async round(): Promise<void> {
    await this.write();
    await this.arrived();
  }

  /** Writes without a pause for as long as `fault` lasts, and once more after it. */
  async through(fault: () => Promise<unknown>): Promise<void> {
    let isOver = false;
    const keepWriting = async (): Promise<void> => {
      await until(() => this.write().then(() => isOver), 40_000);
    };
    await Promise.all([keepWriting(), fault().finally(() => (isOver = true))]);
    await this.round();
  }
}
