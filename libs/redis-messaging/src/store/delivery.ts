import { AsyncContext } from '../async/context.js';
import type { WaitGroup } from '../async/wait-group.js';
import type { Cipher } from '../encryption/cipher.js';
import { readLetter } from '../wire/dead-letter.js';
import type { Envelope } from '../wire/entry.js';
import { type Fields, lengthOf } from '../wire/fields.js';
import type { JobMark } from '../wire/job.js';
import type { TakenEntries } from './fetch-replies.js';

/** What the group's scripts record of an unfinished message. */
export interface Attempts {
  readonly failures?: number;
  /** How many processes have died while holding the message, since a run of it last ended. */
  readonly crashes?: number;
  readonly batchLimit?: number;
  /** Format 1's `batchLimit` of 1. */
  readonly unbatched?: boolean;
  /** The last failure, as JSON. */
  readonly error?: string;
  /** How often it has been an open breaker's trial. */
  readonly trials?: number;
  /** Since when it has waited for an encryption key, in epoch ms. */
  readonly keyWaitSince?: number;
  /** Its last run threw a `RetryLaterError`, or lacked a key. */
  readonly isPostponed?: boolean;
}

/** Matches a journal that is empty, or records only the version of an earlier run. */
const NO_STEPS = /^(\{"tried":\d+\}\n)*$/;

/** After this many trials, a message's failed trials use up its attempts like any other failure. */
const FREE_TRIALS = 1000;

/** One delivery of an entry to this consumer. */
export class Delivery {
  /** Failed runs before this one. */
  failures = 0;
  /** How many processes have died while holding the message, since a run of it last ended. */
  crashes = 0;
  /** Whether a run of it has failed or crashed, even before a redrive. */
  hasRun = false;
  /** The largest batch that it may join, once batches that held it have failed. */
  batchLimit: number | undefined = undefined;
  /** Whether this run is an open breaker's trial, and how many earlier ones were. */
  isTrial = false;
  trials = 0;
  /** Since when it has waited for an encryption key, in epoch ms. */
  keyWaitSince: number | undefined = undefined;
  /** The lines that its journal had when it was taken. */
  journal = '';
  /** Results of its steps that are on their way to Redis. */
  saves: WaitGroup | undefined = undefined;
  /** Set once its fields have shown it to be a job of this group. */
  job: JobMark | undefined = undefined;
  /** The decoded fields, if they were decoded before the run. */
  envelope: Envelope | undefined = undefined;
  /** The async context that its handler's enhancers set up, for the log lines about it. */
  context: AsyncContext | undefined = undefined;
  /** When it reached this process. */
  arrivedAt = 0;
  /** Set once the message is no longer ours, so it must not start and can't be failed. */
  isLost = false;
  /** Its index in the collection of deliveries that `Leases` holds. */
  place = 0;
  /** About what its entry takes in memory. */
  readonly bytes: number;
  private isDecrypted = false;

  private constructor(
    /** Names the entry in the group's scripts. */
    readonly ref: string,
    /** Redis's delivery count, which proves that the entry has not changed hands since. */
    readonly count: number,
    /** The message's id, which a redrive doesn't change. */
    readonly id: string,
    public fields: Fields,
  ) {
    this.bytes = lengthOf(fields);
  }

  /** Whether it comes from the redriven stream, as a woken message does too. */
  get isRedriven(): boolean {
    return this.ref.startsWith('r');
  }

  /** Whether a failure of this run costs no attempt. A request's first failure always goes to its caller. */
  get isFreeTrial(): boolean {
    return this.isTrial && this.trials < FREE_TRIALS && !this.job?.request;
  }

  get hasSteps(): boolean {
    return !NO_STEPS.test(this.journal);
  }

  /** Replaces its fields and its journal with their decrypted forms, or throws and changes neither. */
  decrypt(cipher: Cipher, entryCipher: Cipher = cipher): void {
    if (this.isDecrypted) return;
    const journal = cipher.decryptJournal(this.journal);
    this.fields = entryCipher.decryptEntry(this.fields);
    this.journal = journal;
    this.isDecrypted = true;
  }

  /** An entry that the group reads for the first time. */
  static read(id: string, fields: Fields): Delivery {
    return new Delivery(id, 1, id, fields);
  }

  /** The entries that a take has brought: those that were queued, released, resumed or delayed. */
  static allTaken([values = [], attempts, journals]: TakenEntries): Delivery[] {
    const deliveries: Delivery[] = [];
    for (let at = 0, index = 0; at < values.length; index++) {
      const [ref, count, length] = [
        values[at++] as string,
        values[at++] as number,
        values[at++] as number,
      ];
      const fields = values.slice(at, (at += length)) as Fields;
      deliveries.push(Delivery.taken(ref, count, fields, attempts?.[index], journals?.[index]));
    }
    return deliveries;
  }

  private static taken(
    ref: string,
    count: number,
    fields: Fields,
    attempts?: string | null,
    journal: string = '',
  ): Delivery {
    const letter = ref.startsWith('r') ? readLetter(fields) : undefined;
    const delivery = new Delivery(ref, count, letter?.messageId ?? ref, letter?.fields ?? fields);
    const record: Attempts = attempts ? JSON.parse(attempts) : {};
    delivery.failures = record.failures ?? 0;
    delivery.crashes = record.crashes ?? 0;
    delivery.trials = record.trials ?? 0;
    delivery.keyWaitSince = record.keyWaitSince;
    delivery.hasRun =
      record.failures !== undefined || delivery.crashes > 0 || Boolean(letter?.reason);
    delivery.batchLimit = record.unbatched ? 1 : record.batchLimit;
    delivery.journal = (letter?.steps ?? '') + journal;
    return delivery;
  }
}

/** The most deliveries that one script call names. */
export const SCRIPT_BATCH = 500;

export function* inBatches<T>(items: readonly T[], size: number = SCRIPT_BATCH): Generator<T[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}
