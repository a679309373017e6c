import type { ChildOutcome } from './job.js';
import type { ChildSet, FailedAttempt } from './journal-lines.js';
import type { Thrown } from './thrown.js';

/** What a journal says of one step, wait or set of children. Positions are line numbers. */
export interface StepRecord {
  readonly name: string;
  readonly beganAt: number;
  /** Set once it has an outcome for the handler. */
  endedAt?: number | undefined;
  value?: unknown;
  /** For a wait, why its signal can't be decrypted. */
  damage?: string | undefined;
  /** What its outcome takes of `maxMessageBytes`. */
  bytes: number;
  /** An attempt began, and is not known to have thrown by itself. Until the step ends, that attempt was cut short. */
  isOpen?: boolean;
  /** Set if its latest attempt gave the handler an error. */
  threwAt?: number | undefined;
  /** The errors that the handler went on from. A run's first calls of this name get them, in order. */
  caught?: { readonly error: Thrown; readonly at: number }[] | undefined;
  /** The last failure that used up one of its own retries. */
  failed?: FailedAttempt | undefined;
  /** A later run need not reach it. */
  isOptional?: boolean;
  /** Set if it was optional, and a run has reached it since. */
  requiredAt?: number;
  /** Set if it has an undo: how often it was undone before. */
  generation?: number | undefined;
  /** The step with an undo that it ran inside. That undo takes back both. */
  outer?: string | undefined;
  undo?: 'begun' | 'done';
  wait?: { readonly since: number; readonly until: number; readonly canTimeOut: boolean };
  children?: ChildrenRecord;
}

export interface ChildrenRecord {
  readonly set: ChildSet;
  isSubmitted: boolean;
  outcomes?: readonly ChildOutcome[];
  isTooLarge?: boolean | undefined;
  /** Of their results. */
  bytes: number;
  /** A redrive wants those that failed to run again. */
  areDue?: boolean;
  /** That redrive goes on from a stop with no decision, so children that were cancelled stay so. */
  keepsCancelled?: boolean | undefined;
  /** They are due only because some were redriven on their own. The others keep their outcomes. */
  awaitsRedriven?: boolean | undefined;
  /** The handler may have gone on from their failures, so the outcomes are final. */
  isLocked?: boolean;
  /** How the children that were redriven on their own have ended since, by id. */
  lone?: Map<string, ChildOutcome> | undefined;
  /** The outcomes of the set that the step had before a redrive. */
  readonly earlier: readonly ChildOutcome[] | undefined;
}

const BACKOFF = '\0backoff';

/** The name of the wait before a step's next attempt. */
export function backoffOf(step: string): string {
  return step + BACKOFF;
}

export function isBackoff(name: string): boolean {
  return name.endsWith(BACKOFF);
}
