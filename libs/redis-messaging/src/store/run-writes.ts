/** What a run waits for: a set of children, or a time and any signals that may come before it. */
export interface Wait {
  /** The name as JSON, ready to go into a journal line. */
  readonly name: string;
  readonly token?: string | undefined;
  /** Whether the run already has the children's outcomes. */
  readonly hasOutcomes?: boolean;
  /** In epoch ms. If it is not set, the deadline is `delay` from now. */
  readonly deadline?: number | undefined;
  readonly delay?: number | undefined;
  /** When it began, once the journal has it. */
  readonly since?: number | undefined;
  /** If this wait replaces an earlier wait, when the earlier wait began. */
  readonly from?: number | undefined;
  readonly signals: readonly string[];
  /** Whether its outcome names the signal. */
  readonly isAny?: boolean | undefined;
  /**
   * The wait is in a parallel branch, so it may stay open while its message runs, awaits a retry or
   * is a dead letter.
   */
  readonly isBeside?: true | undefined;
}

/** Each byte of a list of waits costs Redis about as much as this many bytes of a payload do. */
export const WAIT_WEIGHT = 32;

/** A write that only the run which holds a message may make. A `name` is JSON, to go into a line. */
export type FencedWrite =
  /**
   * `generation` is set for a step with an undo, and is the lowest generation that the step may
   * get.
   */
  | {
      readonly kind: 'begin';
      readonly name: string;
      readonly generation?: number | undefined;
      readonly hasThrown?: boolean;
    }
  /** Writes no line of its own, as for a step that an earlier run has already recorded. */
  | { readonly kind: 'check' }
  | { readonly kind: 'threw'; readonly name: string }
  | { readonly kind: 'undo' | 'undone'; readonly name: string; readonly generation: number }
  | { readonly kind: 'children'; readonly line: string };

/** What the script needs to know of the message that a write is for. */
export interface Writer {
  /**
   * What the message's step keys are made from: its id or, for a child, its place under its parent.
   */
  readonly subject: string;
  /** Whether none of its steps so far has had an undo. */
  readonly isFirst: boolean;
  /** It is the child of a replay, or a row that a restored database sent again. */
  readonly isReplay: boolean;
  /** Lines to add first. */
  readonly notes: string;
}

/** What a run tells its job's record. `poll` only asks whether the job has been cancelled. */
export type JobUpdate =
  | readonly [kind: 'start' | 'start child', attempt: number]
  | readonly [kind: 'progress', json: string]
  | readonly [kind: 'threw' | 'poll', none: ''];
