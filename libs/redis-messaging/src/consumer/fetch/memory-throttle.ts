import { performance } from 'node:perf_hooks';
import { Alarm } from '../../async/alarm.js';
import { pauseAfter } from '../../async/timers.js';
import type { Memory } from '../../redis/server-info.js';
import type { Delivery } from '../../store/delivery.js';
import type { Outcome } from '../execute/outcome.js';
import type { Demand } from './fetch-state.js';
import { growthOf } from './growth.js';

/** The share of `maxmemory` from which growth is slowed. */
const CEILING = 1.4;
/** A child's result lets its parent finish, so children get a higher ceiling than parents do. */
const CHILD_CEILING = 1.7;
const MAX_PAUSE_MS = 10_000;
/** The most credit that runs which free memory can build up, as a number of starts. */
const MAX_CREDIT = 64;
/**
 * Over the ceiling, Redis's memory is measured at most every `LOOK_PERIOD_MS` while runs are
 * ending, and every `PAUSED_LOOK_PERIOD_MS` if none is.
 */
const LOOK_PERIOD_MS = 100;
const PAUSED_LOOK_PERIOD_MS = 500;
/** Redis is measured again once this share of the room under the ceiling may have been used. */
const SHARE_BETWEEN_LOOKS = 1 / 8;
/** Steps and children take memory that no outcome shows, at up to about this rate. */
const UNSEEN_BYTES_PER_MS = 500_000;
/**
 * While a measurement is in flight, runs keep starting until they have stored at least this much.
 */
const MIN_BYTES_IN_FLIGHT = 2 ** 19;

/**
 * Keeps a consumer from filling Redis far past `maxmemory`. Retries, dead letters, waits and results
 * must be stored even then, and may take much more memory than their entries.
 *
 * Over the ceiling, the bytes that outcomes add are counted as a debt. A run in progress is assumed
 * to add as much as the latest outcome that added any. Runs that free memory reduce the debt. While
 * there is debt, only one message starts after each pause. Woken and due messages are not held
 * back, unless the growth comes from job results.
 */
export class MemoryThrottle {
  private memory: Memory | undefined;
  private lookedAt = -Infinity;
  private isLooking = false;
  private bytesSinceLook = 0;
  /** The kind of the latest outcome that used more memory. */
  private cause: 'result' | 'child result' | 'other' = 'other';
  private latestGrowth = 0;
  private isGrowing = false;
  private isOverCeiling = false;
  private debt = 0;
  private pauses = 0;
  private isStopped = false;
  private readonly pause: Alarm;
  private readonly nextLook = new Alarm(() => this.lookIfDue());

  constructor(
    private readonly measure: () => Promise<Memory | undefined>,
    private readonly wake: () => void,
  ) {
    this.pause = new Alarm(() => {
      this.debt = 0;
      this.lookIfDue();
      wake();
    });
  }

  /** Whether even the messages that have been fetched must wait. */
  get holdsRuns(): boolean {
    if (this.pause.isSet && this.cause !== 'other') return true;
    return this.isLooking && this.bytesSinceLook >= Math.max(this.window, MIN_BYTES_IN_FLIGHT);
  }

  /** The growth after which Redis is measured again. */
  private get window(): number {
    const { memory } = this;
    return memory ? (memory.limit * CEILING - memory.used) * SHARE_BETWEEN_LOOKS : 0;
  }

  demand(free: number, readAhead: number): Demand {
    const mayBeFull = this.isGrowing && (!this.memory || this.memory.used > this.memory.limit);
    const room = mayBeFull ? free : free + readAhead;
    if (!this.isOverCeiling) return { free, room, newRoom: room };
    const paidFor = Math.max(Math.floor(-this.debt / this.latestGrowth), 1);
    const few = this.pause.isSet ? 0 : Math.min(free, paidFor);
    return this.cause === 'other'
      ? { free, room, newRoom: few }
      : { free: few, room: few, newRoom: few };
  }

  noteStart(deliveries: readonly Delivery[]): void {
    if (!this.isOverCeiling) return;
    for (const delivery of deliveries) this.setDebt(this.debt + this.depositOf(delivery));
  }

  noteOutcome(delivery: Delivery, outcome: Outcome): void {
    const growth = growthOf(delivery, outcome);
    if (this.isOverCeiling) this.setDebt(this.debt - this.depositOf(delivery) + growth);
    if (growth !== 0) this.isGrowing = growth > 0;
    if (growth > 0) {
      const result = delivery.job?.parent ? 'child result' : 'result';
      this.cause = outcome.next === 'acknowledge' ? result : 'other';
      this.latestGrowth = growth;
      this.bytesSinceLook += growth;
    }
    if (growth > 0 || this.isOverCeiling) this.lookIfDue();
  }

  stop(): void {
    this.isStopped = true;
    this.pause.cancel();
    this.nextLook.cancel();
  }

  /**
   * The growth to assume for a run until its outcome is known. A message that has been retried or
   * suspended already has its record, so only a result can add more.
   */
  private depositOf({ hasRun, isRedriven }: Delivery): number {
    return this.cause === 'other' && (hasRun || isRedriven) ? 0 : this.latestGrowth;
  }

  private setDebt(debt: number): void {
    const least = -MAX_CREDIT * this.latestGrowth;
    this.debt = Math.max(debt, least);
    if (debt <= least || !this.isOverCeiling) this.pauses = 0;
    if (debt <= 0) this.pause.cancel();
    else if (!this.pause.isSet && !this.isStopped)
      this.pause.ringIn(pauseAfter(++this.pauses, MAX_PAUSE_MS));
  }

  private lookIfDue(): void {
    if (this.isLooking || this.isStopped) return;
    const elapsed = performance.now() - this.lookedAt;
    const isDue = this.isOverCeiling
      ? elapsed >= LOOK_PERIOD_MS
      : this.bytesSinceLook + elapsed * UNSEEN_BYTES_PER_MS >= this.window;
    if (isDue) void this.look();
  }

  /** If Redis doesn't answer, the last measure stands. */
  private async look(): Promise<void> {
    this.isLooking = true;
    this.lookedAt = performance.now();
    this.bytesSinceLook = 0;
    const memory = (this.memory = (await this.measure()) ?? this.memory);
    const ceiling = this.cause === 'child result' ? CHILD_CEILING : CEILING;
    const wasOver = this.isOverCeiling;
    this.isOverCeiling = memory !== undefined && memory.used > memory.limit * ceiling;
    if (this.isOverCeiling !== wasOver) this.setDebt(Number(this.isOverCeiling));
    this.isLooking = false;
    // Another process may free the memory while this one pauses.
    if (this.isOverCeiling && !this.isStopped) this.nextLook.ringIn(PAUSED_LOOK_PERIOD_MS);
    if (this.bytesSinceLook > 0 && memory) this.lookIfDue();
    this.wake();
  }
}
