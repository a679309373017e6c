import { performance } from 'node:perf_hooks';
import { Alarm } from '../../async/alarm.js';
import type { Grant, Permits } from '../../store/fetch-replies.js';
import type { Limit } from './limit.js';

/** A permit that is not used within this many ms lapses, or starts could bunch up. */
const PERMIT_TTL_MS = 100;
const MAX_PERMIT_BATCH = 512;
const PAUSE_AFTER_ERROR_MS = 250;

/** What a rate limiter needs from its consumer. */
export interface RateLimiterClient {
  /** Hands back unused permits, and asks for more. */
  request(wanted: number, unused: readonly Permits[]): Promise<Grant>;
  onError(error: unknown): void;
  /** How many messages could start now, if it weren't for this limit. */
  startable(): number;
  /** Whether the consumer holds a message that has not started. */
  hasUnstarted(): boolean;
  wake(): void;
}

/** What is left of one grant. Redis knows it by its `time`. */
interface Held {
  count: number;
  readonly time: number;
  readonly lapsesAt: number;
}

/**
 * Lets messages start no faster than the group's rate limit, which Redis keeps. It asks for
 * permits when a message has none. A take from the group's queues returns permits with its
 * messages.
 */
export class RateLimiter implements Limit {
  private held: Held[] = [];
  private permitBatchSize = 1;
  private isAsking = false;
  private isStopped = false;
  private readonly pause: Alarm;

  constructor(private readonly client: RateLimiterClient) {
    this.pause = new Alarm(() => client.wake());
  }

  /** While the limit is reached, nothing more should be fetched. */
  get isReached(): boolean {
    return this.pause.isSet && this.held.length === 0;
  }

  /**
   * Whether it holds permits that no message needs, as when a message turned out to have expired.
   */
  get hasSpare(): boolean {
    return this.held.length > 0 && !this.client.hasUnstarted();
  }

  acquire(wanted: number): number {
    const now = performance.now();
    let granted = 0;
    for (const grant of this.held) {
      const count = now < grant.lapsesAt ? Math.min(wanted - granted, grant.count) : 0;
      grant.count -= count;
      granted += count;
    }
    this.held = this.held.filter(({ count }) => count > 0);
    if (granted === 0 && !this.isAsking && !this.isReached) void this.ask(wanted);
    return granted;
  }

  /** A start counts for its whole period, however soon the run ends. */
  release(): void {}

  accept([count, time]: Permits): void {
    if (count > 0) this.held.push({ count, time, lapsesAt: performance.now() + PERMIT_TTL_MS });
  }

  /** Removes and returns the spare permits, for the caller to hand back. */
  handBackSpare(): Permits[] {
    return this.hasSpare ? this.handBack() : [];
  }

  stop(): void {
    this.isStopped = true;
    this.pause.cancel();
  }

  private handBack(): Permits[] {
    return this.held.splice(0).map(({ count, time }) => [count, time]);
  }

  private async ask(least: number): Promise<void> {
    const { client } = this;
    this.isAsking = true;
    const lapsed = this.handBack();
    // Other processes wait for lapsed permits, so a handler that lets them lapse gets fewer at a time.
    this.permitBatchSize =
      lapsed.length > 0 ? 1 : Math.min(this.permitBatchSize * 2, MAX_PERMIT_BATCH);
    const wanted = Math.max(Math.min(client.startable(), this.permitBatchSize), least);
    this.pause.cancel();
    const [permits, wait] = await client.request(wanted, lapsed).catch((error: unknown): Grant => {
      client.onError(error);
      return [[0, 0], PAUSE_AFTER_ERROR_MS];
    });
    this.isAsking = false;
    if (this.isStopped) return;
    this.accept(permits);
    if (wait > 0) this.pause.ringIn(wait);
    client.wake();
  }
}
