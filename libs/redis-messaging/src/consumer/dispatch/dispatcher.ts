import type { HandlerSettings } from '../../options/handler-options.js';
import type { Delivery } from '../../store/delivery.js';
import type { BatchSlots } from '../../store/fetch-replies.js';
import type { PrefetchBuffer } from '../fetch/prefetch-buffer.js';
import { Batcher } from './batcher.js';
import type { Isolation } from './isolation.js';
import type { Limit } from './limit.js';
import type { RateLimiter } from './rate-limiter.js';
import { isSuspect, runsAlone, type Suspects } from './suspects.js';

/** What a dispatcher works with. */
export interface DispatchParts {
  readonly buffer: PrefetchBuffer;
  readonly suspects: Suspects;
  readonly isolation: Isolation;
  readonly rateLimiter: RateLimiter | undefined;
  /** Settles a message that needs no run, such as one that has expired, and returns whether it did. */
  readonly settleUnrun: (delivery: Delivery) => boolean;
  readonly wake: () => void;
}

/** Owns a handler's slots, and decides which messages start next. */
export class Dispatcher {
  private running = 0;
  /** How many runs the group's `globalConcurrency` leaves to this process. Only batches need it. */
  private granted = Infinity;
  /** The most messages that one run takes. */
  private readonly runSize: number;
  private readonly batcher: Batcher | undefined;
  /**
   * In the order in which a run acquires them. The rate limit is last, since a permit can't be
   * released.
   */
  private readonly limits: readonly Limit[];
  /** Every limit except the isolation, which a suspect acquires last. */
  private readonly otherLimits: readonly Limit[];

  constructor(
    private readonly settings: HandlerSettings,
    private readonly parts: DispatchParts,
  ) {
    const { buffer, isolation, rateLimiter, wake } = parts;
    this.runSize = Math.min(settings.size, settings.rateLimit?.max ?? Infinity);
    const supply = { peek: () => this.peek(), shift: () => buffer.shift() };
    this.batcher =
      settings.size > 1 ? new Batcher(supply, this.runSize, settings, wake) : undefined;
    this.otherLimits = rateLimiter ? [rateLimiter] : [];
    this.limits = [isolation, ...this.otherLimits];
  }

  /** How many more messages could start right now. */
  get room(): number {
    const { isolation, rateLimiter } = this.parts;
    if (isolation.holder || rateLimiter?.isReached) return 0;
    const freeSlots = this.settings.concurrency - this.usedSlots;
    return Math.max(freeSlots * this.runSize - (this.batcher?.count ?? 0), 0);
  }

  /** Whether `next` could give anything more. */
  get hasWork(): boolean {
    return this.freeSlots > 0 || this.parts.suspects.count > 0;
  }

  get hasUnstarted(): boolean {
    const { buffer, suspects } = this.parts;
    return buffer.length + suspects.count + (this.batcher?.count ?? 0) > 0;
  }

  private get usedSlots(): number {
    return this.running + this.parts.suspects.count;
  }

  private get freeSlots(): number {
    return Math.min(this.settings.concurrency, this.granted) - this.usedSlots;
  }

  /** Gives up the group's slots that no batch needs, before a take. The take then `grant`s more. */
  keepBatchSlots(): BatchSlots {
    const { usedSlots, runSize: size } = this;
    const unstarted = this.parts.buffer.length + (this.batcher?.count ?? 0);
    const kept = Math.min(usedSlots + Math.ceil(unstarted / size), this.granted);
    this.granted = kept;
    return { size, kept, spare: Math.max((kept - usedSlots) * size - unstarted, 0) };
  }

  grant(batchSlots: number): void {
    this.granted = batchSlots < 0 ? Infinity : batchSlots;
  }

  /** The messages of the next run, which keeps its slot until `release`. */
  next(): Delivery[] | undefined {
    // Suspects go first, or ordinary messages would take every permit. Looking for an ordinary
    // message can find new suspects, so they are checked again afterwards.
    const deliveries = this.nextSuspect() ?? this.nextOrdinary() ?? this.nextSuspect();
    if (deliveries) this.running++;
    return deliveries;
  }

  release([first]: readonly Delivery[]): void {
    this.running--;
    if (isSuspect(first!)) this.parts.suspects.noteEnd();
    for (const limit of this.limitsOf(first!)) limit.release();
  }

  /** Removes and returns what has left the buffer and has not started. */
  drain(): Delivery[] {
    return [...this.parts.suspects.drain(), ...(this.batcher?.take() ?? [])];
  }

  private nextOrdinary(): Delivery[] | undefined {
    const { batcher } = this;
    if (this.freeSlots <= 0) return undefined;
    if (!batcher)
      return this.peek() && this.acquire(this.limits, 1) ? [this.parts.buffer.shift()] : undefined;

    // A member may have been lost, or have expired, while its batch waited.
    if (!batcher.collect()) return undefined;
    batcher.keep((delivery) => this.needsRun(delivery));
    const granted = batcher.collect() && this.acquire(this.limits, batcher.count);
    return granted ? batcher.take(granted) : undefined;
  }

  private nextSuspect(): Delivery[] | undefined {
    const { suspects, isolation } = this.parts;
    if (suspects.count === 0) return undefined;
    const suspect = suspects.peek(() => this.acquire(this.otherLimits, 1) > 0);
    return suspect && (runsAlone(suspect) || isolation.acquire(1)) ? [suspects.shift()] : undefined;
  }

  /**
   * The next ordinary message. Suspects ahead of it move to `suspects`, and each reserves a slot.
   */
  private peek(): Delivery | undefined {
    const { buffer, suspects } = this.parts;
    for (let delivery; (delivery = buffer.peek());) {
      if (!isSuspect(delivery)) {
        if (this.needsRun(delivery)) return delivery;
        buffer.shift();
      } else if (this.freeSlots > (this.batcher?.count ? 1 : 0)) {
        suspects.add(buffer.shift());
        if (this.freeSlots === 0) return undefined;
      } else {
        return undefined;
      }
    }
    return undefined;
  }

  /**
   * Under a rate limit, this first settles a message that needs no run, so that it uses no permit.
   * With no rate limit, the check is left to the run, where it costs nothing extra.
   */
  private needsRun(delivery: Delivery): boolean {
    return !delivery.isLost && !(this.parts.rateLimiter && this.parts.settleUnrun(delivery));
  }

  private limitsOf(delivery: Delivery): readonly Limit[] {
    return runsAlone(delivery) ? this.otherLimits : this.limits;
  }

  /** How many of `wanted` messages all the limits let start. */
  private acquire(limits: readonly Limit[], wanted: number): number {
    let granted = wanted;
    for (let index = 0; index < limits.length; index++) {
      granted = limits[index]!.acquire(granted);
      if (granted > 0) continue;
      for (const earlier of limits.slice(0, index)) earlier.release();
      break;
    }
    return granted;
  }
}
