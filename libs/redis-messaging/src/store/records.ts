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
  /**
   * The type is not in the handler's contract either, so a newer process that knows it may be
   * starting.
   */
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
  /** The failed children and timeouts that caused the failure. */
  readonly causes?: readonly string[] | undefined;
  /** Set after an undo: whether some of the message's work remains in effect. */
  readonly hasEffects?: boolean;
  /** Set after an undo: the finished steps that were not undone. */
  readonly standing?: readonly string[];
}

/** The types that a handler's contract lists. */
export interface AnnouncedTypes {
  readonly handled: readonly string[];
  /** The types that the handler has no method for, and skips. */
  readonly ignored: readonly string[];
}
