import type { Source } from '../contracts/source.js';
import type { Runtime } from '../runtime.js';
import type { History } from '../store/delivery.js';
import { QUEUED, RELEASED, RETRYING, WAITING } from '../store/lua/consumer-names.js';
import { describeStream } from '../store/stream-counts.js';
import { readFailure, readLetter } from '../wire/dead-letter.js';
import { inspectEntry } from '../wire/entry.js';
import type { Failure } from '../wire/failure.js';
import { notFound } from './not-found.js';
import { LIST_PENDING, type PendingReply, type PendingRow } from './scripts/list-pending.js';

/** `'held'` by a consumer, `'retrying'` later, `'released'` for any to take, or `'waiting'` for its key or its turn. */
export type PendingState = 'held' | 'retrying' | 'released' | 'waiting';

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
  /** Failed runs so far. */
  readonly attempts: number;
  /** Processes that died while they held it. */
  readonly crashes: number;
  /** Why its last run failed. */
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
      keys.history(group),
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

function present(
  { settings }: Runtime,
  { contract }: Source,
  mark: string,
  row: PendingRow,
): PendingEntry {
  const [id, holder, idle, history, due, stored] = row;
  const state = STATES.get(String(holder)) ?? 'held';
  const { failures = 0, crashes = 0, error } = JSON.parse(history?.toString() ?? '{}') as History;
  const letter = mark && stored ? readLetter(stored) : undefined;
  const fields = letter?.fields ?? stored;
  return {
    id: mark + String(id),
    messageId: letter?.messageId ?? String(id),
    state,
    consumer: state === 'held' ? String(holder) : undefined,
    idle,
    attempts: failures,
    crashes,
    error: error === undefined ? undefined : readFailure(error),
    retryAt: state === 'retrying' && due ? new Date(Number(String(due))) : undefined,
    payload: fields ? inspectEntry(fields, contract, settings.maxMessageBytes).payload : undefined,
  };
}
