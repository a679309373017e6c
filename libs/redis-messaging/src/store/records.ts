import type { DeadLetterReason } from '../wire/dead-letter.js';
import type { Passes } from '../wire/journal-lines.js';
import type { Delivery } from './delivery.js';

/** A message to run again after `delay` ms. */
export interface RetryRecord {
  readonly delivery: Delivery;
  readonly delay: number;
  readonly failures: number;
  readonly error: unknown;
  readonly batchLimit: number | undefined;
  readonly keyWaitSince?: number;
}

/** A job whose run succeeded, or that expired unrun. */
export interface FinishedJob {
  readonly delivery: Delivery;
  readonly hasExpired: boolean;
  /** As JSON, or `''` for none. */
  readonly result: string;
}

export interface SuspendRecord {
  readonly delivery: Delivery;
  /** Its `Wait`s, as JSON. */
  readonly waits: string;
  /** Lines for its journal. */
  readonly lines: string;
  /** The most ms until it runs again, even if no wait has ended. */
  readonly recheckIn: number | undefined;
}

/** A message's type, which the handler has no method for. */
export interface OtherType {
  readonly type: string;
  /** The handler's contract lacks it too, so a newer process may be on its way. */
  readonly isUnknown: boolean;
}

/** A message that began under a higher version than this consumer's. */
export interface NewerRecord {
  readonly delivery: Delivery;
  readonly version: number;
}

export interface EndingRecord extends Ending {
  readonly delivery: Delivery;
}

/** Why and how a message is given up. */
export interface Ending {
  readonly reason: DeadLetterReason;
  readonly error: unknown;
  /** Default: the runs of this delivery and those before it. */
  readonly attempts?: number;
  /** It needs no dead letter, since it was cancelled or its caller gets the error. */
  readonly isQuiet?: boolean;
  /** Set if somebody has decided to undo its steps. Otherwise they stay. */
  readonly passes?: Passes | undefined;
  /** The failed children and the timeouts that it is given up for. */
  readonly causes?: readonly string[] | undefined;
  /** Once it has been undone, whether some of its work stands. */
  readonly hasEffects?: boolean;
  /** Once it has been undone, its finished steps that stand. */
  readonly standing?: readonly string[];
}

/** The types that a handler's contract lists. */
export interface AnnouncedTypes {
  readonly handled: readonly string[];
  /** Those that it has no method for, and passes over. */
  readonly ignored: readonly string[];
}
