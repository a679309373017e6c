import { performance } from 'node:perf_hooks';
import { ownCodeOf } from '../errors.js';
import { mustBe } from '../options/checks.js';
import type { Runtime } from '../runtime.js';
import { findSource } from './find-source.js';
import type { CheckedFindQuery } from './queries.js';
import {
  type FoundMessage,
  MATCHES,
  search,
  type SearchProgress,
  type SearchResult,
} from './search.js';
import { listUpcoming, type UpcomingMessage, type UpcomingPage } from './upcoming.js';

/** An item, with the name of its stream or queue. */
export type InStream<Item> = Item & { readonly stream: string };

/** What one call of `findInAll` has found. Its progress covers the streams that it has reached. */
export interface SearchOfAll extends Omit<SearchResult, 'matches'> {
  readonly matches: InStream<FoundMessage>[];
}

/** A page of the scheduled, debounced and repeating messages of every stream. */
export interface UpcomingInAll {
  readonly total: number;
  readonly messages: InStream<UpcomingMessage>[];
}

/**
 * The stream to search next, the cursor within that stream, and how many messages were searched in
 * earlier streams.
 */
type Cursor = [stream: string, after: string | undefined, searched: number];

/** Searches the streams one after another. `streams` is sorted. */
export async function searchAll(
  runtime: Runtime,
  streams: readonly string[],
  query: CheckedFindQuery,
): Promise<SearchOfAll> {
  const { limit = MATCHES, within = Infinity, signal, onProgress } = query;
  const deadline = performance.now() + within;
  const [first, firstAfter, searchedBefore] = readCursor(query.after);
  const left = streams.filter((stream) => stream >= first);
  const matches: SearchOfAll['matches'] = [];
  let before = searchedBefore;
  const progressOf = ({ searched, total }: SearchProgress): SearchProgress => ({
    searched: before + searched,
    total: before + total,
  });
  for (const [index, stream] of left.entries()) {
    const found = await search(runtime, await findSource(runtime, stream), {
      ...query,
      after: stream === first ? firstAfter : undefined,
      limit: limit - matches.length,
      within: deadline - performance.now(),
      onProgress: (own) => onProgress?.(progressOf(own as SearchProgress)),
    }).catch(asEmptyIfGone);
    matches.push(...found.matches.map((match) => ({ ...match, stream })));
    const progress = progressOf(found);
    if (found.next)
      return { matches, next: writeCursor([stream, found.next, before]), ...progress };
    before = progress.searched;
    const following = left[index + 1];
    if (following && (matches.length >= limit || performance.now() >= deadline || signal?.aborted))
      return { matches, next: writeCursor([following, undefined, before]), ...progress };
  }
  return { matches, next: undefined, searched: before, total: before };
}

export async function listAllUpcoming(
  runtime: Runtime,
  streams: readonly string[],
  { offset = 0, limit, signal }: UpcomingPage,
): Promise<UpcomingInAll> {
  const dueOf = ({ dueAt }: UpcomingMessage): number => dueAt?.getTime() ?? Number.MAX_SAFE_INTEGER;
  const page = { limit: offset + limit, signal };
  let soonest: UpcomingInAll['messages'] = [];
  let total = 0;
  for (const stream of streams) {
    const own = await listUpcoming(runtime, await findSource(runtime, stream), page);
    soonest = [...soonest, ...own.messages.map((message) => ({ ...message, stream }))]
      .sort((a, b) => dueOf(a) - dueOf(b))
      .slice(0, page.limit);
    total += own.total;
  }
  return { total, messages: soonest.slice(offset) };
}

/** A stream may have been deleted since it was listed. */
function asEmptyIfGone(error: unknown): SearchResult {
  if (ownCodeOf(error) !== 'NOT_FOUND') throw error;
  return { matches: [], next: undefined, searched: 0, total: 0 };
}

function writeCursor([stream, after = '', searched]: Cursor): string {
  return [Buffer.from(stream).toString('base64url'), after, searched].join('.');
}

function readCursor(cursor: string | undefined): Cursor {
  if (cursor === undefined) return ['', undefined, 0];
  const [, stream, after, searched] = /^([\w-]+)\.([^.]*)\.(\d+)$/.exec(cursor.trim()) ?? [];
  if (stream)
    return [Buffer.from(stream, 'base64url').toString(), after || undefined, Number(searched)];
  throw mustBe('the "next" of an earlier call', cursor, 'RedisMessagingAdmin.findInAll: "after"');
}
