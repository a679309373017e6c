import type { Delivery } from '../../store/delivery.js';

/** A read fetches about this many milliseconds of work. At most two reads wait in memory. */
const HORIZON_MS = 200;
/** Redis can't limit a read in bytes, so this bounds its output buffer where entries are unexpectedly large. */
const MAX_ENTRIES = 1000;
const MAX_BYTES = 4 * 2 ** 20;

/** Measures a handler and its messages, to decide how far to read ahead. */
export class PrefetchEstimator {
  private runs = 0;
  private runTime = 0;
  private entryBytes = 0;

  constructor(
    private readonly concurrency: number,
    private readonly readsAhead: boolean = true,
  ) {}

  /** Entries to hold beyond the free slots. Never more than have run, so it starts at none. */
  get readAhead(): number {
    if (this.runs === 0 || !this.readsAhead) return 0;
    const byTime = (this.concurrency * HORIZON_MS) / Math.max(this.runTime, 0.001);
    const byBytes = MAX_BYTES / Math.max(this.entryBytes, 1);
    return Math.floor(Math.min(this.runs, byTime, byBytes, MAX_ENTRIES));
  }

  /** A batch counts as that many runs, each with its share of the time. */
  noteRun(ms: number, messages: number = 1): void {
    this.runs += messages;
    this.runTime += (ms / messages - this.runTime) * Math.max(messages / this.runs, 0.1);
  }

  /** Large entries count at once, and are forgotten over a few reads. */
  noteArrival(deliveries: readonly Delivery[]): void {
    const bytes = deliveries.reduce((sum, delivery) => sum + delivery.bytes, 0);
    this.entryBytes = Math.max(bytes / deliveries.length, this.entryBytes / 2);
  }

  /** Forgets the handler's speed, once it has proved wrong. */
  reset(): void {
    this.runs = 0;
  }
}
