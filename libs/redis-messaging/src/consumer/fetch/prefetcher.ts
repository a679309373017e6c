import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { Fifo } from '../../async/fifo.js';
import { after, pauseAfter, sleep } from '../../async/timers.js';
import type { Connection } from '../../redis/connection.js';
import type { Server } from '../../redis/server.js';
import { Delivery } from '../../store/delivery.js';
import type { GroupStore } from '../../store/group-store.js';
import type { PrefetchEstimator } from './prefetch-estimator.js';
import type { ReadStrategy } from './read-strategy.js';

/** What a feed needs from the consumer that it feeds. */
export interface FeedClient {
  /** Messages that could start right now. */
  freeSlots(): number;
  /** Whether so much awaits Redis's word that nothing more should be fetched. */
  isBacklogged(): boolean;
  /** Takes over the leases of messages that have just arrived. */
  hold(deliveries: readonly Delivery[]): void;
  release(deliveries: readonly Delivery[]): Promise<void>;
  /** Starts what can start, then calls `fill`. */
  wake(): void;
}

/** How often to look for work that other processes released, parked or redrove, and for a pause. */
export const POLL_PERIOD = 1000;
/** Read-ahead that has not started by then goes back to the group. */
const PREFETCH_TTL_MS = 1000;

/**
 * Keeps a consumer supplied. New entries come from a blocking read, and all others from the take
 * script. The two take turns, so that neither starves the other.
 */
export class Prefetcher {
  /** Called while the group is paused. Gives up what has left the feed and has not started. */
  onPaused: (() => Delivery[]) | undefined;
  private readonly buffer = new Fifo<Delivery>();
  private readonly reader: Connection;
  private readonly stopping = new AbortController();
  private isReading = false;
  private isTaking = false;
  private tookLast = false;
  private tookAt = 0;
  private failures = 0;
  /** Reading waits while the group is paused, and while released entries, which are older, remain. */
  private isHeldBack = true;
  private releasing = 0;
  private takeIsDue = true;
  private takeAt = Infinity;
  private takeTimer: NodeJS.Timeout | undefined;
  private hoardTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly server: Server,
    private readonly group: GroupStore,
    private readonly intake: ReadStrategy,
    private readonly pace: PrefetchEstimator,
    private readonly client: FeedClient,
  ) {
    this.reader = server.connect(group.keys.stream);
  }

  get length(): number {
    return this.buffer.length;
  }

  private get isStopped(): boolean {
    return this.stopping.signal.aborted;
  }

  private get mayRead(): boolean {
    return !this.isHeldBack && this.releasing === 0 && !this.isStopped;
  }

  /** The next message to start, if there is one. `shift` then takes it. */
  peek(): Delivery | undefined {
    while (this.buffer.peek()?.isLost) this.buffer.shift();
    return this.buffer.peek();
  }

  shift(): Delivery {
    return this.buffer.shift()!;
  }

  /** Fetches more where there is room. The next read overlaps with the work on the last. */
  fill(): void {
    const waiting = this.buffer.length;
    if (waiting > 0) this.hoardTimer ??= after(PREFETCH_TTL_MS, () => this.checkHoard());
    if (this.isTaking || (this.isReading && !this.takeIsDue)) return;

    const { readAhead } = this.pace;
    const free = Math.max(this.client.freeSlots() - waiting, 0);
    const room = waiting > readAhead ? 0 : free + readAhead;
    if (room === 0 || this.isStopped || this.client.isBacklogged()) return;

    const canRead = this.mayRead && !this.isReading;
    if (this.takeIsDue && !(canRead && this.tookLast)) {
      if (free === 0 && this.isHeldBack) return;
      this.tookLast = true;
      void this.take(free, room);
    } else if (canRead) {
      void this.read(room);
    }
  }

  /** Looks for waiting work in `delay` ms, or sooner. */
  takeIn(delay: number): void {
    if (delay === 0) {
      this.takeIsDue = true;
      return this.fill();
    }
    const at = performance.now() + delay;
    if (at >= this.takeAt || this.isStopped) return;
    clearTimeout(this.takeTimer);
    this.takeAt = at;
    this.takeTimer = after(delay, () => {
      this.takeAt = Infinity;
      this.takeIn(0);
      this.checkPause();
    });
  }

  /** Gives back what has not started. Resolves once Redis can hand this reader nothing more. */
  stop(): Promise<void> {
    this.stopping.abort();
    clearTimeout(this.takeTimer);
    clearTimeout(this.hoardTimer);
    void this.release(this.buffer.drain());
    return this.server.disconnect(this.reader);
  }

  private async read(count: number): Promise<void> {
    this.isReading = true;
    this.tookLast = false;
    try {
      if (!this.reader.isReady) await this.reader.ready();
      else await this.accept(await this.group.read(this.intake, this.reader, count), this.reader);
    } catch (error) {
      await this.backOff('reading', error);
    }
    this.isReading = false;
    this.resume();
  }

  private async take(free: number, room: number): Promise<void> {
    this.isTaking = true;
    this.takeIsDue = false;
    this.tookAt = performance.now();
    try {
      const writer = await this.server.openWriterFor(this.group.keys.stream);
      const [taken, holdBack, nextDueIn] = (await this.group.take(writer, free, room)) ?? [
        [],
        'restored',
        0,
      ];
      this.isHeldBack = holdBack !== null;
      if (String(holdBack) === 'paused') this.releaseUnstarted();
      this.takeIsDue ||= nextDueIn === 0;
      this.takeIn(Math.min(nextDueIn || POLL_PERIOD, POLL_PERIOD));
      await this.accept(
        taken.map((entry) => Delivery.taken(entry)),
        writer,
      );
    } catch (error) {
      await this.backOff('taking waiting messages', error);
      this.takeIsDue = true;
      this.takeIn(POLL_PERIOD);
    }
    this.isTaking = false;
    this.resume();
  }

  /** No handler gets an entry that a failover could still undo, or it would run under two ids. */
  private async accept(deliveries: Delivery[], connection: Connection): Promise<void> {
    this.failures = 0;
    if (deliveries.length === 0) return;
    this.client.hold(deliveries);
    this.pace.noteArrival(deliveries);
    try {
      await this.group.confirm(connection, this.stopping.signal);
    } catch (error) {
      void this.release(deliveries);
      throw error;
    }
    const areNew = connection === this.reader;
    // What overlapped a release follows it back, or it would jump the queue.
    if (this.isStopped || (areNew && !this.mayRead)) return void this.release(deliveries);
    const now = performance.now();
    for (const delivery of deliveries) {
      delivery.arrivedAt = now;
      this.buffer.push(delivery);
    }
  }

  private resume(): void {
    if (!this.isStopped) this.client.wake();
  }

  /** A consumer that has had no room or no turn for a take must still learn of a pause. */
  private checkPause(): void {
    if (this.isTaking || this.isStopped) return;
    const left = this.tookAt + POLL_PERIOD - performance.now();
    if (left > 0) this.takeIn(left);
    else void this.take(0, 0);
  }

  private releaseUnstarted(): void {
    const unstarted = [...(this.onPaused?.() ?? []), ...this.buffer.drain()];
    if (unstarted.length > 0) void this.release(unstarted);
  }

  private checkHoard(): void {
    this.hoardTimer = undefined;
    const oldest = this.buffer.peek();
    if (!oldest) return;
    const left = oldest.arrivedAt + PREFETCH_TTL_MS - performance.now();
    if (left > 0) {
      this.hoardTimer = after(left, () => this.checkHoard());
    } else {
      this.pace.reset();
      void this.release(this.buffer.drain());
    }
  }

  private async release(deliveries: Delivery[]): Promise<void> {
    this.releasing++;
    await this.client.release(deliveries);
    this.releasing--;
    this.isHeldBack = this.takeIsDue = true;
    this.resume();
  }

  private async backOff(action: string, error: unknown): Promise<void> {
    this.group.reportError(action, error);
    this.group.trouble.note(action, error);
    await sleep(pauseAfter(++this.failures, 500), this.stopping.signal);
  }
}
