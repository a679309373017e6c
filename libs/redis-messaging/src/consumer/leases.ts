import { performance } from 'node:perf_hooks';
import { Bag } from '../async/bag.js';
import { Deferred } from '../async/deferred.js';
import { jittered, Periodic } from '../async/periodic.js';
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

/** Five turns to a lease leave room for a missed renewal, and recover within 1.25 leases. */
const TURNS_PER_LEASE = 5;
/** A sweep is a sign of life, so even an idle consumer makes one in each half of its lease. */
const MAX_SLOWDOWN = 2.25;

/** Keeps the leases on what this consumer holds, and frees what others have let lapse. */
export class Leases {
  /** Every message from its arrival until Redis has recorded its outcome. */
  private readonly held = new Bag<Delivery>();
  private heldBytes = 0;
  /** When the oldest request was sent that gave or renewed a lease in `held`. Its reply may have been late. */
  private requestedAt = Infinity;
  /** The same for the messages that have arrived since the last renewal began. */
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
      this.period * MAX_SLOWDOWN,
      // Renewing comes first, so that after a stall we don't sweep up our own running work.
      () => this.renew().then(() => this.sweep()),
      (error) => {
        store.reportError('keeping leases', error);
        this.hurry();
      },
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

  /** `undefined` if `check` passes now. Otherwise it resolves once that does, or the consumer has stopped. */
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

  /** Makes the next turn come within the usual period. */
  hurry(): void {
    this.upkeep.turnIn(this.period);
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
        // A trimmed entry lives on only here, so it still gets its run.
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

  /** Resolves to the pause before the next turn. */
  private async sweep(): Promise<number> {
    // A sweep is also a sign of life, and would put our name back after we have left.
    if (this.upkeep.isStopped) return 0;
    const isNew = performance.now() - this.startedAt < this.runtime.settings.lease;
    this.idleness.noteSweepStart();
    const reply = await this.store
      .sweep({
        expectedAt: this.nextSweepAt,
        grace: this.grace,
        isNew,
        hasQueues: this.options.hasQueues,
        activity: writeActivity(this.listener.activity(), this.store.cipher),
      })
      .catch(async (error: unknown) => {
        if (!(await this.store.restoreAfter(error))) throw error;
      });
    if (!reply) return this.period;
    const { time, grace, shortestLease, recovered, hasMore, needsRepair, isIdle } = reply;
    this.idleness.noteSweep(isIdle);
    const slowdown = Math.min(this.idleness.slowdown, MAX_SLOWDOWN);
    await this.store.announceTypes(this.options.types, 'running');

    if (grace > this.grace) this.graceEndsAt = time + this.runtime.settings.lease;
    this.nextSweepAt = time + this.period * slowdown;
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
    if (hasMore || hasRepairsLeft) return 0;
    return jittered((Math.max(shortestLease, 100) / TURNS_PER_LEASE) * slowdown);
  }
}
