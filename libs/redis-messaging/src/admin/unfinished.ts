import type { Source } from '../contracts/source.js';
import { invalidOption } from '../options/checks.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import { ref } from '../store/ref.js';
import { describeStream } from '../store/stream-counts.js';
import { notFound } from './not-found.js';
import { listPending, type PendingEntry } from './pending-entries.js';
import type { CheckedPendingQuery } from './queries.js';
import { isSuspendedCursor, listSuspended } from './suspended-entries.js';

const WHERE = 'RedisMessagingAdmin.pending';

/**
 * Lists a group's pending messages or its suspended messages. A `version` with no `state` lists
 * both, to match the `versions` of `stats`.
 */
export async function listUnfinished(
  runtime: Runtime,
  source: Source,
  query: CheckedPendingQuery & { readonly group: string; readonly limit: number },
): Promise<PendingEntry[]> {
  const { group, limit, after, version } = query;
  const state = stateOf(query);
  const { groups } = await describeStream(runtime.redis, source.keys);
  if (!groups.includes(group)) throw notFound(source.keys.name, group, groups);

  const store = new GroupStore(runtime, source.keys, group);
  const wantsBoth = state === undefined && version !== undefined;
  if (state === 'suspended' || (wantsBoth && after && isSuspendedCursor(after)))
    return listSuspended(runtime, source, store, query);
  const selection = { limit, state, version, after: after && ref(after, `${WHERE}: "after"`) };
  const entries = await listPending(runtime, source, store, selection);
  if (!wantsBoth) return entries;
  const rest = { limit: limit - entries.length, version };
  return [...entries, ...(await listSuspended(runtime, source, store, rest))];
}

function stateOf({
  state,
  retrying,
  waitingFor,
}: CheckedPendingQuery): CheckedPendingQuery['state'] {
  const named = new Set([state, retrying && 'retrying', waitingFor && 'suspended'].filter(Boolean));
  if (named.size <= 1) return [...named][0] as CheckedPendingQuery['state'];
  throw invalidOption(
    `${WHERE}: "state", "retrying" and "waitingFor" name different states. "waitingFor" is for suspended messages.`,
  );
}
