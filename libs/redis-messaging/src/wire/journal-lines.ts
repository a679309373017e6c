import type { DeadLetterReason } from './dead-letter.js';
import type { Failure } from './failure.js';
import type { ChildOutcome } from './job.js';
import type { StreamAddress } from './keys.js';
import type { Thrown } from './thrown.js';

/** Where a step's children are. */
export interface ChildSet {
  /** Its token. It comes first in the line, where scripts look for it. */
  readonly children: string;
  readonly name: string;
  readonly stream: StreamAddress;
  readonly group: string;
  readonly total: number;
}

/** Any process may add this line. The step's place among the outcomes is that of `joined`. */
export interface ChildrenEnded {
  /** The set's token. For one child that was redriven on its own, a slash and a unique text follow it. */
  readonly ended: string;
  readonly outcomes: readonly ChildOutcome[];
  /** Of their results. Where that is over the limit, some are left out. */
  readonly bytes?: number;
  readonly isTooLarge?: true;
  /** If their outcomes are encrypted, what those are bound to. It comes last in the line. */
  readonly scope?: string;
}

/**
 * Which steps with no undo an undo may go past, to reach earlier steps.
 *
 * - `none`: not one that has begun.
 * - `thrown`: those whose every attempt threw by itself. Only the handler can decide that.
 * - `all`: any. Only a person can decide that.
 */
export type Passes = 'none' | 'thrown' | 'all';

/** The decision to undo a message's steps, and then give it up. */
export interface Decision {
  readonly undoing: DeadLetterReason;
  readonly attempts: number;
  readonly error: Failure;
  /** Default: `'thrown'`. */
  readonly passes?: Passes;
}

/** A step's error that the handler went on from. `call` counts the run's calls of that name, from 0. */
export interface Caught {
  readonly caught: string;
  readonly call: number;
  /** The latest outcome that the handler had been given before it, if any. */
  readonly after?: string | undefined;
  readonly error: Thrown;
}

/** A step has finished. */
export interface Done {
  readonly done: string;
  readonly generation: number;
  /** Its caught errors still count, since the result came late or from a further call. */
  readonly keepsErrors?: true;
  readonly value?: unknown;
}

/** A wait has ended. It has no `value` if it timed out. */
export interface Woke {
  readonly woke: string;
  readonly value?: unknown;
  /** Why its signal can't be decrypted. It is added when the line is read, and never stored. */
  readonly damage?: string;
}

/** A step with its own retries has failed. The line has the backoff in ms, or the error if no retry is left. */
export type FailedAttempt = { readonly failed: string; readonly failures: number } & (
  { readonly delay: number } | { readonly error: Thrown }
);

/**
 * One line of a journal. Where a string isn't a token, it is a step's name. A user's data goes in a
 * last member named `value` or `error`, since only that is encrypted.
 */
export type JournalLine =
  /** A step has finished, in its first generation. */
  | readonly [name: string, result?: unknown]
  | Done
  /** It has a generation where the step has an undo. From the first such line on, every step gets one. */
  | { readonly begin: string; readonly generation?: number }
  /** Every attempt of the step so far has thrown by itself. */
  | { readonly threw: string }
  | Caught
  | FailedAttempt
  | { readonly version: number }
  | { readonly tried: number }
  /** The salt of its keys, if its id was also used in an earlier life of its stream. */
  | { readonly salt: string }
  /** The step ran inside another, or on a path that the handler left before it had a version line. */
  | { readonly optional: string }
  /** Later runs must reach the step. One that begins after the version line is optional without this. */
  | { readonly required: string }
  /** The step is part of `inside`, which has an undo. With no `inside`, it is no longer part of any. */
  | { readonly nested: string; readonly inside?: string | undefined }
  | { readonly parallel: true }
  | {
      readonly wait: string;
      readonly since: number;
      readonly until: number;
      readonly canTimeOut?: true;
    }
  | Woke
  | ChildSet
  | { readonly submitted: string }
  | ChildrenEnded
  | { readonly joined: string }
  /** The letters of the set's failed children were locked, and the handler got those failures. */
  | { readonly locked: string }
  /** The handler threw without going on from them. */
  | { readonly unlocked: string }
  /** A child of the set was redriven before the handler got its failure, so the step waits for that child again. */
  | { readonly reopened: string }
  /** Its children are those of a replay. */
  | { readonly replay: true }
  /** After this many checkpoints, the handler was seen to go on by itself within `ms`, though a wait was open. */
  | { readonly goesOn: number; readonly ms: number }
  | { readonly doubts: number }
  /** The failed children, the timeouts and the unreadable signals that it was given up for. */
  | { readonly blamed: readonly string[] }
  | Decision
  | { readonly undo: string }
  | { readonly undone: string }
  | { readonly redriven: true };
