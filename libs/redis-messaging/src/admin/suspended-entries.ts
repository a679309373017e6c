import { storedNameStart } from '../contracts/signal-contract.js';
import type { Source } from '../contracts/source.js';
import { mustBe } from '../options/checks.js';
import { LIST_SUSPENDED } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { SCRIPT_BATCH } from '../store/delivery.js';
import type { GroupStore } from '../store/group-store.js';
import { readLetter } from '../wire/dead-letter.js';
import { withoutCiphertexts } from '../encryption/ciphertext.js';
import { inspect } from '../store/inspect.js';
import { keyIn } from '../wire/entry.js';
import type { Fields } from '../wire/fields.js';
import { journalToShow } from '../wire/journal.js';
import { storedVersionOf } from '../wire/presented-letter.js';
import type { PendingEntry } from './pending-entries.js';
import { deadlineAt, openWaitsOf, signalNamesOf } from './timeline.js';

export interface SuspendedSelection {
  readonly limit: number;
  readonly after?: string | undefined;
  readonly waitingFor?: string | undefined;
  readonly version?: number | undefined;
}

/** `fields` are in the same format as a dead letter's. */
type SuspendedRow = [
  cursor: string,
  fields: Fields,
  signals: string[],
  due: string | null,
  idle: number,
  ownId: string | null,
];

/**
 * The prefix of a suspended entry's `id`. The rest of the id is the script's cursor, in base64url.
 */
const MARK = 's';

export function isSuspendedCursor(after: string): boolean {
  return after.startsWith(MARK);
}

/**
 * Lists suspended messages, soonest deadline first. With `waitingFor` or a version above 1, they
 * come in the order of the waiters' index instead. See lua/scripts/admin/list_suspended.lua.
 */
export async function listSuspended(
  runtime: Runtime,
  source: Source,
  store: GroupStore,
  { limit, after, waitingFor, version = 0 }: SuspendedSelection,
): Promise<PendingEntry[]> {
  const signalStart = waitingFor === undefined ? '' : storedNameStart(waitingFor);
  const entries: PendingEntry[] = [];
  let cursor: string | null =
    after === undefined ? '' : readCursor(after, signalStart || (version > 1 && `[0,${version}]`));
  while (cursor !== null && entries.length < limit) {
    const [next, rows]: [string | null, SuspendedRow[]] = await store.run(
      LIST_SUSPENDED,
      [cursor, Math.min(limit - entries.length, SCRIPT_BATCH), version, signalStart],
      runtime.redis,
    );
    entries.push(...rows.map((row) => present(runtime, source, row)));
    cursor = next;
  }
  return entries;
}

function readCursor(after: string, indexStart: string | false): string {
  const cursor = Buffer.from(after.slice(MARK.length), 'base64url').toString();
  const fits = indexStart ? cursor.startsWith(indexStart) : /^(inf|[\d.e+]+) \d/.test(cursor);
  if (isSuspendedCursor(after) && fits) return cursor;
  throw mustBe(
    'the "id" of an entry of the same list',
    after,
    'RedisMessagingAdmin.pending: "after"',
  );
}

function present(
  runtime: Runtime,
  source: Source,
  [cursor, stored, signals, due, idle, ownId]: SuspendedRow,
): PendingEntry {
  const { fields, messageId, steps } = readLetter(stored);
  const journal = journalToShow(withoutCiphertexts(steps));
  return {
    id: MARK + Buffer.from(cursor).toString('base64url'),
    messageId,
    ...(ownId && { jobId: ownId }),
    state: 'suspended',
    version: storedVersionOf(journal) ?? 1,
    consumer: undefined,
    idle,
    runningFor: undefined,
    isPostponed: false,
    attempts: 0,
    crashes: 0,
    error: undefined,
    retryAt: undefined,
    waits: openWaitsOf(journal),
    waitsFor: signalNamesOf(signals),
    wakesAt: deadlineAt(due),
    key: keyIn(fields),
    payload: inspect(runtime, source, fields).payload,
  };
}
