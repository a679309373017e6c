import type { Source } from '../contracts/source.js';
import { LIST_PENDING } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { type Attempts, SCRIPT_BATCH } from '../store/delivery.js';
import type { GroupStore } from '../store/group-store.js';
import { readFailure, readLetter } from '../wire/dead-letter.js';
import type { Cipher } from '../encryption/cipher.js';
import { inspect } from '../store/inspect.js';
import { keyIn } from '../wire/entry.js';
import { type Failure, isPostponement } from '../wire/failure.js';
import type { Fields } from '../wire/fields.js';
import { type PendingState, PUBLIC_STATES, statesNamed } from './message-state.js';
import type { OpenWait, SignalName } from './timeline.js';

/** A message that a group has read and not finished. */
export interface PendingEntry<Payload = unknown> {
  /** For paging, as `after`. */
  readonly id: string;
  /** The id that handlers see as `ctx.id`. */
  readonly messageId: string;
  /** The id that the caller gave the job, if any. */
  readonly jobId?: string;
  readonly state: PendingState | 'suspended';
  /**
   * The handler version under which the message began. It is unset if the message has not begun.
   */
  readonly version?: number;
  /** The consumer that holds the message, in the state `'held'`. */
  readonly consumer: string | undefined;
  /**
   * The ms since the message was last delivered or claimed, had its lease renewed, or was
   * suspended.
   */
  readonly idle: number;
  /** In the state `'held'`, the ms since its run started. */
  readonly runningFor: number | undefined;
  /**
   * Whether the last run threw a `RetryLaterError` or lacked an encryption key. Neither counts as a
   * failure.
   */
  readonly isPostponed: boolean;
  readonly key: string | undefined;
  /** Failed runs so far. */
  readonly attempts: number;
  /** Processes that died while they held it. */
  readonly crashes: number;
  /** The error of the last failed run. */
  readonly error: Failure | undefined;
  readonly retryAt: Date | undefined;
  /** For a suspended message: its open waits, the signals that would wake it, and its first deadline. */
  readonly waits?: OpenWait[];
  readonly waitsFor?: SignalName[];
  readonly wakesAt?: Date | undefined;
  /** `undefined` if the entry has been trimmed. */
  readonly payload: Payload;
}

export interface PendingSelection {
  readonly limit: number;
  readonly after?: string | undefined;
  readonly state?: PendingState | undefined;
  readonly version?: number | undefined;
}

/** See lua/admin/pending_status.lua. */
export type PendingReply = [
  state: 'blocked' | 'queued' | 'released' | 'running' | 'delayed',
  idle: number,
  /** `Attempts`, as JSON. */
  attempts: string | null,
  due: string | null,
  run: [consumer: string, runningFor: number] | null,
];

/** `fields` are in the same format as a dead letter's, or `null` if the entry was trimmed. */
type PendingRow = [
  ref: string,
  id: string,
  status: PendingReply,
  fields: Fields | null,
  version: number | null,
  ownId: string | null,
];

/** The stream's own entries come first, oldest first, and then the messages that were redriven or woken. */
export async function listPending(
  runtime: Runtime,
  source: Source,
  store: GroupStore,
  { limit, after = '', state, version = 0 }: PendingSelection,
): Promise<PendingEntry[]> {
  const entries: PendingEntry[] = [];
  for (let cursor: string | null = after; cursor !== null && entries.length < limit;) {
    const room = Math.min(limit - entries.length, SCRIPT_BATCH);
    const [next, rows]: [string | null, PendingRow[]] = await store.run(
      LIST_PENDING,
      [cursor, version ? SCRIPT_BATCH : room, version, ...(state ? statesNamed(state) : [])],
      runtime.redis,
    );
    entries.push(
      ...rows.slice(0, limit - entries.length).map((row) => present(runtime, source, row)),
    );
    cursor = next;
  }
  return entries;
}

/** What Redis knows of a pending message, apart from its entry. */
export interface PendingStatus extends Pick<
  PendingEntry,
  'consumer' | 'idle' | 'runningFor' | 'isPostponed' | 'attempts' | 'crashes' | 'error' | 'retryAt'
> {
  readonly state: PendingState;
}

export function pendingStatusOf(
  [state, idle, attempts, due, run]: PendingReply,
  cipher: Cipher,
): PendingStatus {
  const [consumer, runningFor] = run ?? [];
  const record = JSON.parse(attempts?.toString() ?? '{}') as Attempts;
  const error =
    record.error === undefined ? undefined : readFailure(cipher.decryptJson(record.error));
  return {
    state: PUBLIC_STATES[state],
    consumer: consumer?.toString(),
    idle,
    runningFor,
    // Format 1 stored a postponement as an error.
    isPostponed: record.isPostponed ?? isPostponement(error),
    attempts: record.failures ?? 0,
    crashes: record.crashes ?? 0,
    error: isPostponement(error) ? undefined : error,
    retryAt: due ? new Date(Number(due)) : undefined,
  };
}

function present(
  runtime: Runtime,
  source: Source,
  [ref, id, status, stored, version, ownId]: PendingRow,
): PendingEntry {
  const { fields, messageId = id } = stored ? readLetter(stored) : {};
  return {
    id: ref,
    messageId,
    ...(ownId && { jobId: ownId }),
    ...pendingStatusOf(status, runtime.cipherOf(source.keys).lenient),
    ...(version && { version }),
    key: fields ? keyIn(fields) : undefined,
    payload: fields ? inspect(runtime, source, fields).payload : undefined,
  };
}
