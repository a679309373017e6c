import type { Source } from '../contracts/source.js';
import type { Runtime } from '../runtime.js';
import type { Attempts } from '../store/delivery.js';
import { QUEUED, RELEASED, RETRYING, WAITING } from '../store/lua/consumer-names.js';
import { describeStream } from '../store/stream-counts.js';
import { readFailure, readLetter } from '../wire/dead-letter.js';
import { inspectEntry, keyIn } from '../wire/entry.js';
import { type Failure, isPostponement } from '../wire/failure.js';
import type { PendingState } from './message-state.js';
import { notFound } from './not-found.js';
import { LIST_PENDING, type PendingReply, type PendingRow } from './scripts/list-pending.js';

/** A message that a group has read and not finished. */
export interface PendingEntry<Payload = unknown> {
  /** For paging, as `after`. */
  readonly id: string;
  /** The id that handlers see as `ctx.id`. */
  readonly messageId: string;
  readonly state: PendingState;
  /** Who holds it, in the state `'held'`. */
  readonly consumer: string | undefined;
  /** The ms since it changed hands or its lease was renewed. */
  readonly idle: number;
  /** In the state `'held'`, the ms since its run started. */
  readonly runningFor: number | undefined;
  /** Its last run threw a `RetryLaterError`, which is no failure. */
  readonly isPostponed: boolean;
  readonly key: string | undefined;
  /** Failed runs so far. */
  readonly attempts: number;
  /** Processes that died while they held it. */
  readonly crashes: number;
  /** Why its last failed run did. */
  readonly error: Failure | undefined;
  readonly retryAt: Date | undefined;
  /** `undefined` where the entry has been trimmed. */
  readonly payload: Payload;
}

export interface PendingSelection {
  readonly group: string;
  readonly limit: number;
  readonly after?: string | undefined;
  readonly retrying?: boolean | undefined;
}

const STATES: ReadonlyMap<string, PendingState> = new Map([
  [RETRYING, 'retrying'],
  [RELEASED, 'released'],
  [WAITING, 'waiting'],
  [QUEUED, 'waiting'],
]);

/** The stream's own entries come first, oldest first, and then the redriven ones. */
export async function listPending(
  runtime: Runtime,
  source: Source,
  selection: PendingSelection,
): Promise<PendingEntry[]> {
  const { keys } = source;
  const { group, limit, after = '', retrying } = selection;
  const { groups } = await describeStream(runtime.redis, keys);
  if (!groups.includes(group)) throw notFound(keys.name, group, groups);

  const entries: PendingEntry[] = [];
  for (const mark of after.startsWith('r') ? ['r'] : ['', 'r']) {
    const scriptKeys = [
      mark ? keys.redriven(group) : keys.stream,
      keys.retries(group),
      keys.attempts(group),
      keys.activity(group),
    ];
    let from = after !== '' && after.startsWith(mark) ? `(${after.slice(mark.length)}` : '-';
    for (let hasMore = 1; hasMore && entries.length < limit;) {
      const args = [
        group,
        mark,
        from,
        Math.min(limit - entries.length, 500),
        retrying ? RETRYING : '',
      ];
      const reply = await runtime.redis.run<PendingReply>(LIST_PENDING, scriptKeys, args);
      hasMore = reply[0];
      for (const row of reply[1]) {
        entries.push(present(runtime, source, mark, row));
        from = `(${String(row[0])}`;
      }
    }
  }
  return entries;
}

/** What Redis knows of a pending message, apart from its entry. */
export type PendingStatus = Omit<PendingEntry, 'id' | 'messageId' | 'key' | 'payload'>;

export function pendingStatusOf([
  ,
  holder,
  idle,
  history,
  due,
  ,
  runningFor,
]: PendingRow): PendingStatus {
  const state = STATES.get(String(holder)) ?? 'held';
  const record = JSON.parse(history?.toString() ?? '{}') as Attempts;
  const error = record.error === undefined ? undefined : readFailure(record.error);
  return {
    state,
    consumer: state === 'held' ? String(holder) : undefined,
    idle,
    runningFor: state === 'held' ? runningFor : undefined,
    // Version 1 stored a postponement as an error.
    isPostponed: record.isPostponed ?? isPostponement(error),
    attempts: record.failures ?? 0,
    crashes: record.crashes ?? 0,
    error: isPostponement(error) ? undefined : error,
    retryAt: state === 'retrying' && due ? new Date(Number(String(due))) : undefined,
  };
}

function present(
  { settings }: Runtime,
  { contract }: Source,
  mark: string,
  row: PendingRow,
): PendingEntry {
  const [id, , , , , stored] = row;
  const letter = mark && stored ? readLetter(stored) : undefined;
  const fields = letter?.fields ?? stored;
  return {
    id: mark + String(id),
    messageId: letter?.messageId ?? String(id),
    ...pendingStatusOf(row),
    key: fields ? keyIn(fields) : undefined,
    payload: fields ? inspectEntry(fields, contract, settings.maxMessageBytes).payload : undefined,
  };
}
