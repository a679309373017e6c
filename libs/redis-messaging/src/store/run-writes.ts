/** What a run waits for: a set of children, or a time and any signals that may come before it. */
export interface Wait {
  /** As JSON, to go into a line. */
  readonly name: string;
  readonly token?: string | undefined;
  /** Whether the run has their outcomes already. */
  readonly hasOutcomes?: boolean;
  /** In epoch ms. Where it is not yet known, it is `delay` from now. */
  readonly deadline?: number | undefined;
  readonly delay?: number | undefined;
  /** When it began, once the journal has it. */
  readonly since?: number | undefined;
  /** For a new wait that takes the place of an earlier one, when that began. */
  readonly from?: number | undefined;
  readonly signals: readonly string[];
  /** Whether its outcome names the signal. */
  readonly isAny?: boolean | undefined;
  /** It may stay open while its message runs, awaits a retry or is a dead letter. */
  readonly isBeside?: true | undefined;
}

/** Each byte of a list of waits costs Redis about as much as this many bytes of a payload do. */
export const WAIT_WEIGHT = 32;

/** A write that only the run which holds a message may make. A `name` is JSON, to go into a line. */
export type FencedWrite =
  /** `generation` is set for a step with an undo, and is the least that it can be. */
  | {
      readonly kind: 'begin';
      readonly name: string;
      readonly generation?: number | undefined;
      readonly hasThrown?: boolean;
    }
  /** Makes no line, as for a step that has its line from an earlier run. */
  | { readonly kind: 'check' }
  | { readonly kind: 'threw'; readonly name: string }
  | { readonly kind: 'undo' | 'undone'; readonly name: string; readonly generation: number }
  | { readonly kind: 'children'; readonly line: string };

/** What the script needs to know of the message that a write is for. */
export interface Writer {
  /** What its step keys are made from: its id, or for a child its place under its parent. */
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
