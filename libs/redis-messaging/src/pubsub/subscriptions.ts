import { Deferred } from '../async/deferred.js';
import { after, within } from '../async/timers.js';
import { RedisMessagingError } from '../errors.js';
import { isOutage } from '../redis/call-error.js';
import type { Connection } from '../redis/connection.js';
import type { Runtime } from '../runtime.js';
import type { Written } from '../wire/fields.js';
import { pubsubRoutingKey } from '../wire/keys.js';

/** Messages may have been missed, and delivery is back. */
export interface Gap {
  readonly reason: 'reconnect' | 'overflow';
}

export type TopicKind = 'channel' | 'pattern';

/** Gets a message's channel, its bytes, and how many listeners get it. It must not throw. */
export type Listener = (channel: string, bytes: Written, listeners: number) => void;

export interface Subscription {
  /** Resolves once Redis delivers to it, and rejects if Redis refuses it. */
  readonly confirmed: Promise<void>;
  cancel(): void;
}

interface Topic {
  readonly kind: TopicKind;
  /** The name in Redis, with the prefix. */
  readonly name: string;
  readonly listeners: Set<Listener>;
  readonly confirmation: Deferred;
  wasConfirmed: boolean;
}

const SUBSCRIBE = { channel: 'subscribe', pattern: 'psubscribe' } as const;
const UNSUBSCRIBE = { channel: 'unsubscribe', pattern: 'punsubscribe' } as const;

/** Every subscription of this process, on one connection that opens on first use. */
export class Subscriptions {
  private readonly gapListeners = new Set<(gap: Gap) => void>();
  private readonly topics: Record<TopicKind, Map<string, Topic>> = {
    channel: new Map(),
    pattern: new Map(),
  };
  private readonly unconfirmed = new Set<Topic>();
  private connection: Connection | undefined;

  constructor(private readonly runtime: Runtime) {}

  /** Redis is subscribed for a name's first listener, and unsubscribed after its last. */
  subscribe(kind: TopicKind, name: string, listener: Listener): Subscription {
    const topic = this.topics[kind].get(name) ?? this.open(kind, name);
    topic.listeners.add(listener);
    return {
      confirmed: topic.confirmation.promise,
      cancel: () => {
        if (topic.listeners.delete(listener) && topic.listeners.size === 0) this.close(topic);
      },
    };
  }

  /** Returns how to stop listening. */
  onGap(listener: (gap: Gap) => void): () => void {
    this.gapListeners.add(listener);
    return () => void this.gapListeners.delete(listener);
  }

  announceGap(reason: Gap['reason']): void {
    for (const listener of Array.from(this.gapListeners)) listener({ reason });
  }

  /** What a publish waits for, so that a subscription made before it receives it. */
  pendingConfirmations(): Promise<unknown> | undefined {
    if (this.unconfirmed.size === 0) return undefined;
    const confirmations = [...this.unconfirmed].map((topic) => topic.confirmation.promise);
    // Half the time, so that a subscriber which can't connect doesn't fail the publish too.
    return within(this.runtime.settings.sendTimeout / 2, Promise.allSettled(confirmations));
  }

  /** Resolves once everything that Redis has published so far has reached its listeners. */
  async catchUp(): Promise<void> {
    await this.connection?.ping();
  }

  private open(kind: TopicKind, name: string): Topic {
    const confirmation = new Deferred();
    const topic: Topic = { kind, name, listeners: new Set(), confirmation, wasConfirmed: false };
    this.topics[kind].set(name, topic);
    this.unconfirmed.add(topic);
    this.connection ??= this.runtime.pubsubServer.connect(
      pubsubRoutingKey(this.runtime.settings.prefix),
      (afterOutage) =>
        void this.confirm(
          [...this.topics.channel.values(), ...this.topics.pattern.values()],
          afterOutage,
        ),
      (pattern, channel, bytes) => {
        const topics = pattern === undefined ? this.topics.channel : this.topics.pattern;
        this.dispatch(topics.get(pattern ?? channel), channel, bytes);
      },
    );
    if (this.connection.isReady) void this.confirm([topic], false);
    return topic;
  }

  private isOpen(topic: Topic): boolean {
    return this.topics[topic.kind].get(topic.name) === topic;
  }

  private close(topic: Topic): void {
    if (!this.isOpen(topic)) return;
    this.topics[topic.kind].delete(topic.name);
    this.unconfirmed.delete(topic);
    topic.confirmation.resolve();
    // It fails only with the connection, which takes the subscription with it.
    this.connection?.call(UNSUBSCRIBE[topic.kind], [topic.name]).catch(() => undefined);
  }

  /** Redis sends a copy for each matching subscription, so each copy goes to that one alone. */
  private dispatch(topic: Topic | undefined, channel: string, bytes: Written): void {
    if (!topic) return;
    // A copy, so that a listener which joins in response doesn't get this message too.
    const listeners = [...topic.listeners];
    for (const listener of listeners) listener(channel, bytes, listeners.length);
  }

  /** One command for each topic, so that a refused name takes no other with it. */
  private async confirm(topics: Topic[], isGap: boolean): Promise<void> {
    const results = await Promise.all(topics.map((topic) => this.ask(topic)));
    if (isGap && results.includes(true)) this.announceGap('reconnect');

    const refused = topics.filter((topic, index) => !results[index] && this.isOpen(topic));
    if (refused.length === 0 || !this.connection?.isReady) return;
    after(1000, () => void this.confirm(refused, true)).unref();
  }

  private async ask(topic: Topic): Promise<boolean> {
    if (!this.isOpen(topic)) return false;
    try {
      await this.connection?.call(SUBSCRIBE[topic.kind], [topic.name]);
      topic.wasConfirmed = true;
      this.unconfirmed.delete(topic);
      topic.confirmation.resolve();
      return true;
    } catch (error) {
      if (topic.wasConfirmed || isOutage(error)) {
        this.runtime.reportError(`subscribing to "${topic.name}" again`, error);
      } else {
        const message = `Redis refused the subscription to "${topic.name}": ${(error as Error).message}`;
        topic.confirmation.reject(new RedisMessagingError('REDIS_REFUSED', message));
        this.close(topic);
      }
      return false;
    }
  }
}
