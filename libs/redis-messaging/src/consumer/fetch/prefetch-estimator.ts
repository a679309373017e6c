import type { HandlerSettings } from '../../options/handler-options.js';
import type { Delivery } from '../../store/delivery.js';
import { queueRulesOf } from '../../store/queue-rules.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';

/** A read fetches about this many milliseconds of work. At most two reads wait in memory. */
const HORIZON_MS = 200;
/** What has been fetched can't be passed by a higher priority or another key. */
const QUEUES_HORIZON_MS = 5;
/** Redis can't limit a read in bytes, so this bounds its output buffer where entries are unexpectedly large. */
const MAX_ENTRIES = 1000;
const MAX_BYTES = 4 * 2 ** 20;
/** Each read is up to this many times larger than all before it, so a short burst takes few reads. */
const GROWTH = 8;

/** A list keeps its jobs for other programs, and under a limit read-ahead would only wait. */
export function horizonOf({ source, settings }: StreamHandlerDefinition): number {
  const { rateLimit, perKey, globalConcurrency } = settings;
  if (source.keys.list || rateLimit || perKey || globalConcurrency || awaitsOutcomes(settings))
    return 0;
  return queueRulesOf(settings) ? QUEUES_HORIZON_MS : HORIZON_MS;
}

/**
 * Whether a message's outcome can free a key that goes next. Its slot is then filled only once
 * Redis has that outcome, or the take would pass over the key.
 */
export function awaitsOutcomes({ perKey, ordered, priorities }: HandlerSettings): boolean {
  return Boolean(perKey?.concurrency || (ordered && priorities));
}

/** Measures a handler and its messages, to decide how far to read ahead. */
export class PrefetchEstimator {
  private runs = 0;
  private runTime = 0;
  private entryBytes = 0;

  constructor(
    private readonly concurrency: number,
    private readonly horizon: number = HORIZON_MS,
  ) {}

  /** Entries to hold beyond the free slots. It grows with those that have run, so it starts at none. */
  get readAhead(): number {
    if (this.runs === 0) return 0;
    const byTime = (this.concurrency * this.horizon) / Math.max(this.runTime, 0.001);
    const byBytes = MAX_BYTES / Math.max(this.entryBytes, 1);
    return Math.floor(Math.min(this.runs * GROWTH, byTime, byBytes, MAX_ENTRIES));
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
