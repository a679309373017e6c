import type { HandlerSettings } from '../../options/handler-options.js';
import type { Delivery } from '../../store/delivery.js';
import { queueRulesOf } from '../../store/queue-rules.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';

/** A read fetches about this many milliseconds of work. At most two reads wait in memory. */
const HORIZON_MS = 200;
/**
 * The horizon for a group with queues. It is short, since a message with a higher priority or
 * another key can't overtake a message that has been fetched.
 */
const QUEUES_HORIZON_MS = 5;
/**
 * Redis can't limit a read in bytes, so this bounds its output buffer if entries are unexpectedly
 * large.
 */
const MAX_ENTRIES = 1000;
const MAX_BYTES = 4 * 2 ** 20;
/**
 * The read-ahead is at most this many times the number of messages that have run. It grows quickly,
 * so a short burst takes few reads.
 */
const GROWTH = 8;

/**
 * How many ms of work to read ahead. It is 0 for a list, whose jobs should stay available to other
 * programs, and under a limit, since prefetched messages would only wait.
 */
export function horizonOf({ source, settings }: StreamHandlerDefinition): number {
  const { rateLimit, perKey, globalConcurrency } = settings;
  if (source.keys.list || rateLimit || perKey || globalConcurrency || awaitsOutcomes(settings))
    return 0;
  return queueRulesOf(settings) ? QUEUES_HORIZON_MS : HORIZON_MS;
}

/**
 * Whether a message's outcome can unblock a key that should be served next. If so, the message's
 * slot is refilled only once Redis has the outcome. An earlier take would skip that key.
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

  /**
   * How many entries to hold beyond the free slots. It starts at 0, and grows as messages are run.
   */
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
