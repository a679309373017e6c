import { performance } from 'node:perf_hooks';
import { Bag } from '../async/bag.js';
import { Deferred } from '../async/deferred.js';
import { Periodic } from '../async/periodic.js';
import type { Runtime } from '../runtime.js';
import { type Delivery, inBatches } from '../store/delivery.js';
import type { GroupStore } from '../store/group-store.js';
import type { AnnouncedTypes } from '../store/records.js';
import { writeActivity } from '../store/stored-activity.js';
import type { Activity } from '../wire/activity.js';
import type { Idleness } from './idleness.js';

export interface LeaseListener {
  /** The message is now another consumer's. */
  lost(delivery: Delivery): void;
  /** The leases were in doubt, and have been renewed. */
  renewed(): void;
  /** Messages of a silent consumer are free to take. */
  recovered(): void;
  activity(): Activity | undefined;
}

/**
 * Renewing and sweeping five times per lease leaves room for a missed renewal, and recovers a dead
 * consumer's messages within 1.25 leases.
 */
const TURNS_PER_LEASE = 5;

/** Keeps the leases on what this consumer holds, and frees what others have let lapse. */
export class Leases {
  /** Every message from its arrival until Redis has recorded its outcome. */
  private readonly held = new Bag<Delivery>();
  private heldBytes = 0;
  /**
   * The send time of the oldest request that claimed or last renewed a lease in `held`. The send
   * time is used because the reply may have been delayed.
   */
  private requestedAt = Infinity;
  /**
   * Like `requestedAt`, but only for the messages that have arrived since the last renewal began.
   */
  private newRequestedAt = Infinity;
  /** Set while something waits for a renewal. */
  private renewal: Deferred | undefined;
  private readonly upkeep: Periodic;
  private readonly period: number;
  private readonly startedAt: number = performance.now();
  // All three are on Redis's clock. See the sweep script for what they mean.
  private nextSweepAt = 0;
  private grace = 0;
  private graceEndsAt = 0;
  private turnsSinceSweep = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly store: GroupStore,
    private readonly options: {
      readonly hasQueues: boolean;
      readonly types: AnnouncedTypes | undefined;
    },
    private readonly idleness: Idleness,
    private readonly listener: LeaseListener,
  ) {
    this.period = Math.floor(runtime.settings.lease / TURNS_PER_LEASE);
    this.upkeep = new Periodic(
      this.period,
      // Renewing comes first, so that after a stall we don't sweep up our own running work.
      () => this.renew().then(() => this.sweepIfDue()),
      (error) => store.reportError('keeping leases', error),
    );
  }

  get count(): number {
    return this.held.size;
  }

  get bytes(): number {
    return this.heldBytes;
  }

  /**
   * Whether every lease is known to last until the next renewal. If not, as after a freeze, a
   * message may be another consumer's by now. Nothing may start then, and the leases are renewed at once.
   */
  check(now: number): boolean {
    if (now - this.requestedAt < this.period * (TURNS_PER_LEASE - 1)) return true;
    if (!this.renewal) this.upkeep.turnIn(0);
    this.renewal ??= new Deferred();
    return false;
  }

  /**
   * Returns `undefined` if `check` passes now. Otherwise resolves once `check` passes, or the
   * consumer has stopped.
   */
  whenRenewed(): Promise<void> | undefined {
    if (this.upkeep.isStopped || this.check(performance.now())) return undefined;
    return this.renewal!.promise.then(() => this.whenRenewed());
  }

  /** @param requestedAt When the request that claimed them was sent, on `performance.now()`. */
  hold(deliveries: readonly Delivery[], requestedAt: number): void {
    this.requestedAt = Math.min(this.requestedAt, requestedAt);
    this.newRequestedAt = Math.min(this.newRequestedAt, requestedAt);
    for (const delivery of deliveries) {
      this.held.add(delivery);
      this.heldBytes += delivery.bytes;
    }
  }

  drop(deliveries: readonly Delivery[]): void {
    for (const delivery of deliveries) {
      if (this.held.delete(delivery)) this.heldBytes -= delivery.bytes;
    }
  }

  start(): void {
    this.upkeep.start();
  }

  stop(): void {
    this.upkeep.stop();
    this.renewal?.resolve();
  }

  private async renew(): Promise<void> {
    const requestedAt = performance.now();
    this.newRequestedAt = Infinity;
    for (const batch of inBatches(this.held.list())) {
      const renewals = await this.store.renew(batch);
      batch.forEach((delivery, index) => {
        if (renewals[index] === 'kept' || !this.held.has(delivery)) return;
        this.drop([delivery]);
        // The entry was trimmed, so this process has the only copy of the message. Let it run.
        if (renewals[index] === 'trimmed') return;
        delivery.isLost = true;
        this.listener.lost(delivery);
      });
    }
    this.requestedAt = Math.min(requestedAt, this.newRequestedAt);
    if (!this.renewal) return;
    this.renewal.resolve();
    this.renewal = undefined;
    this.listener.renewed();
  }

  /**
   * Resolves to the pause before the next turn. An idle consumer may skip the sweep, and only show
   * that it is alive.
   */
  private async sweepIfDue(): Promise<number> {
    // A sweep or a sign of life would put our name back after we have left.
    if (this.upkeep.isStopped) return 0;
    const activity = writeActivity(this.listener.activity(), this.store.cipher);
    const maySkip = activity === undefined && ++this.turnsSinceSweep < this.idleness.slowdown;
    const pause = await (maySkip ? this.showLife() : this.sweep(activity)).catch(
      async (error: unknown) => {
        if (!(await this.store.restoreAfter(error))) throw error;
      },
    );
    return pause ?? this.period;
  }

  /**
   * Shows life only every second turn, which is enough: a consumer counts as alive for half a
   * lease.
   */
  private async showLife(): Promise<void> {
    if (this.turnsSinceSweep % 2 === 0) {
      await this.store.showLife();
      await this.store.announceTypes(this.options.types, 'running');
    }
    this.nextSweepAt = Math.floor(this.store.time) + this.period;
  }

  private async sweep(activity: string | undefined): Promise<number> {
    this.turnsSinceSweep = 0;
    this.idleness.noteSweepStart();
    const { time, grace, shortestLease, recovered, hasMore, needsRepair, isIdle } =
      await this.store.sweep({
        expectedAt: this.nextSweepAt,
        grace: this.grace,
        isNew: performance.now() - this.startedAt < this.runtime.settings.lease,
        hasQueues: this.options.hasQueues,
        activity,
      });
    this.idleness.noteSweep(isIdle);
    await this.store.announceTypes(this.options.types, 'running');

    if (grace > this.grace) this.graceEndsAt = time + this.runtime.settings.lease;
    this.nextSweepAt = time + this.period;
    this.grace = this.nextSweepAt < this.graceEndsAt ? grace : 0;

    for (const [name, count] of recovered) {
      this.runtime.report({
        type: 'recovered',
        ...this.store.names,
        consumer: String(name),
        count,
      });
    }
    if (recovered.length > 0) this.listener.recovered();
    const hasRepairsLeft = needsRepair && (await this.store.repair());
    return hasMore || hasRepairsLeft ? 0 : Math.max(shortestLease, 100) / TURNS_PER_LEASE;
  }
}
