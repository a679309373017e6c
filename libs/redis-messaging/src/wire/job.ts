import { FAILURES } from './constants.generated.js';
import { type DeadLetterReason, readFailure } from './dead-letter.js';
import type { Failure } from './failure.js';
import type { Fields } from './fields.js';
import type { StreamAddress } from './keys.js';
import { parseJson } from './parse-json.js';

/** What an entry says of the job that it is. */
export interface JobMark {
  readonly group: string;
  /** For a request: its caller's watcher, its token there, and the ms after its id's time within which it must start. */
  readonly request?: string | undefined;
  /** For a child: its parent's step key, a dot and its index, and ` replay` where the parent is one. */
  readonly parent?: string | undefined;
  /** For a child, a hash of each ordered key that its ancestors hold, with spaces between. */
  readonly heldKeys?: string | undefined;
}

/** What a job's record keeps from its submission, and its dead letter after it. */
export interface StoredJobOptions {
  readonly keepFor: number;
  readonly key?: string | undefined;
  /** Its own id, and with that its event type unless it is the default. */
  readonly id?: string | undefined;
  readonly type?: string | undefined;
  /** For a child, its set's token and its place there. */
  readonly set?: string;
  readonly index?: number;
  /** For a child that has been a dead letter, its parent's address as JSON. */
  readonly parent?: string;
}

/** A parent's stream, group and id, and `true` if it is known to be no child itself. */
export type ParentAddress = readonly [
  stream: StreamAddress,
  group: string,
  id: string,
  isRoot?: boolean,
];

export type JobState =
  'queued' | 'running' | 'retrying' | 'suspended' | 'done' | 'failed' | 'cancelled';

/** Why a job failed: as for a dead letter, or it expired, was skipped, or lost its group. */
export type JobFailureReason = DeadLetterReason | 'expired' | 'skipped' | 'removed';

/** A job as it is now. */
export interface JobStatus<Result = unknown> {
  readonly state: JobState;
  /** The `key` that it was submitted with. */
  readonly key: string | undefined;
  /** The number of its latest run, or 0 before the first. */
  readonly attempt: number;
  /** What it last gave `ctx.progress`. */
  readonly progress: unknown;
  /** Set in the state `'done'`. */
  readonly result: Result | undefined;
  /** The error of its latest failed run, until it is done. */
  readonly error: Failure | undefined;
  /** In the state `'cancelled'`, the finished steps that were not undone. */
  readonly standing?: readonly string[];
}

/** A job's record, at one version. */
export interface JobSnapshot {
  readonly id: string;
  readonly ownId?: string | undefined;
  readonly version: number;
  readonly reason: JobFailureReason | undefined;
  readonly status: JobStatus;
}

/** See lua/scripts/jobs/read_jobs.lua. */
export type JobsReply = [statuses: (Fields | null)[], hadNoStream: 0 | 1];

/** How a child ended. One that was never submitted has no id. */
export interface ChildOutcome {
  readonly id?: string;
  readonly result?: unknown;
  /** Set, with `error`, unless it is done. */
  readonly reason?: JobFailureReason;
  readonly error?: Failure;
  readonly letter?: string;
  /** It failed, and some of its work may stand. */
  readonly hasEffects?: boolean;
  /** A run of it threw, and may have taken effect all the same. Its handler has not decided otherwise. */
  readonly hasThrown?: boolean;
  /** It failed with no decision to undo. */
  readonly isKept?: boolean;
}

export const DEFAULT_KEEP_MS = 86_400_000;

export const CANCELLATION: Failure = JSON.parse(FAILURES.CANCELLED);

/** Whether a redrive of the child's dead letter would run it. A cancelled child only tries its undo again. */
export function canRunAgain({ letter, reason }: ChildOutcome): boolean {
  return letter !== undefined && reason !== 'cancelled';
}

export function isFinalState(state: JobState): boolean {
  return state === 'done' || state === 'failed' || state === 'cancelled';
}

export function readSnapshot(fields: Fields): JobSnapshot {
  const record: Partial<Record<string, string>> = {};
  for (let at = 0; at < fields.length; at += 2)
    record[fields[at] as string] = fields[at + 1] as string;
  const { key, id: ownId } = JSON.parse(record.terms!) as StoredJobOptions;
  return {
    id: record.id!,
    ownId,
    version: Number(record.version ?? 0),
    reason: record.reason as JobFailureReason | undefined,
    status: {
      state: record.state as JobState,
      key,
      attempt: Number(record.attempt ?? 0),
      progress: record.progress && parseJson(record.progress),
      result: record.result && parseJson(record.result),
      error: record.error === undefined ? undefined : readFailure(record.error),
      ...(record.standing && { standing: JSON.parse(record.standing) as string[] }),
    },
  };
}

/** A request has no record. Its reply is its result as JSON, or `!` and its `ChildOutcome`. */
export function readReply(reply: string): JobSnapshot {
  const outcome = (
    reply.startsWith('!')
      ? parseJson(reply.slice(1))
      : { result: reply === '' ? undefined : parseJson(reply) }
  ) as ChildOutcome;
  const { id = '', reason, result, error } = outcome;
  const status = {
    state: reason ? 'failed' : 'done',
    key: undefined,
    attempt: 1,
    progress: undefined,
    result,
    error,
  } as const;
  return { id, version: 0, reason, status };
}

/** When a request that has not started expires, in epoch ms. */
export function deadlineOf(id: string, request: string): number {
  return Number.parseInt(id, 10) + Number(request.slice(request.lastIndexOf(' ')));
}
