import { readLetter } from '../wire/dead-letter.js';
import { type Fields, type RawEntry, sizeOf } from '../wire/fields.js';
import type { TakenEntry } from './scripts/take.js';

/** What the group's scripts record of an unfinished message. */
export interface History {
  readonly failures?: number;
  readonly crashes?: number;
  readonly unbatched?: boolean;
  /** The last failure, as JSON. */
  readonly error?: string;
}

/** One handing of an entry to this consumer. */
export class Delivery {
  /** Failed runs before this one. */
  failures = 0;
  /** Processes that died while they held the message. */
  crashes = 0;
  /** Set once a whole batch has failed with it, so that from now on it answers only for itself. */
  isUnbatched = false;
  /** The stored results of `ctx.step`. */
  steps = '';
  /** When it reached this process. */
  arrivedAt = 0;
  /** Set once the message is no longer ours, so it must not start and can't be failed. */
  isLost = false;
  /** Its place among the consumer's leases. */
  place = 0;
  readonly bytes: number;

  private constructor(
    /** Names the entry in the group's scripts. */
    readonly ref: string,
    /** Redis's delivery count, which proves that the entry has not changed hands since. */
    readonly count: number,
    /** The message's id, which a redrive doesn't change. */
    readonly id: string,
    readonly fields: Fields,
  ) {
    this.bytes = sizeOf(fields);
  }

  get isRedriven(): boolean {
    return this.ref.startsWith('r');
  }

  /** An entry that the group reads for the first time. */
  static read([rawId, fields]: RawEntry): Delivery {
    const id = rawId.toString('latin1');
    return new Delivery(id, 1, id, fields);
  }

  /** An entry that was released, redriven or waiting for a retry. */
  static taken([rawRef, count, history, steps, fields]: TakenEntry): Delivery {
    const ref = rawRef.toString('latin1');
    const letter = ref.startsWith('r') ? readLetter(fields) : undefined;
    const delivery = new Delivery(ref, count, letter?.messageId ?? ref, letter?.fields ?? fields);
    const record = JSON.parse(history?.toString() ?? '{}') as History;
    delivery.failures = record.failures ?? 0;
    delivery.crashes = record.crashes ?? 0;
    delivery.isUnbatched = record.unbatched ?? false;
    delivery.steps = (letter?.steps ?? '') + steps.toString();
    return delivery;
  }
}

/** The most deliveries that one script call names. */
export const SCRIPT_BATCH = 500;

export function* inBatches<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += SCRIPT_BATCH) {
    yield items.slice(start, start + SCRIPT_BATCH);
  }
}
