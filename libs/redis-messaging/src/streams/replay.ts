import { endable } from '../async/endable.js';
import type { Latch } from '../async/latch.js';
import type { Source } from '../contracts/source.js';
import type { ReplayRange } from '../options/replay-options.js';
import type { Connection } from '../redis/connection.js';
import type { Runtime } from '../runtime.js';
import type { StreamEntry } from '../wire/entry.js';
import { type RawEntry, type ReadReply, sizeOf } from '../wire/fields.js';
import { compareIds, idBefore, timeOf } from '../wire/ids.js';
import type { StreamKeys } from '../wire/keys.js';
import { Follower } from './follow/follower.js';
import type { Tails } from './follow/tails.js';
import { entryOf, ownCopyOf } from './read-entry.js';

const PAGE_ENTRIES = 500;
const PAGE_BYTES = 4 * 2 ** 20;

/** The first loop over the result shares its iterator. Each later loop reads the range afresh. */
export function replay(
  runtime: Runtime,
  tails: Tails,
  source: Source,
  range: ReplayRange,
): AsyncIterableIterator<StreamEntry> {
  const start = (): Required<AsyncIterableIterator<StreamEntry>> =>
    endable((ended) => readRange(runtime, tails, source, range, ended), range.signal);
  let latest = start();
  let loops = 0;
  return {
    next: () => latest.next(),
    return: () => latest.return(),
    throw: (error: unknown) => latest.throw(error),
    [Symbol.asyncIterator]: () => (loops++ === 0 ? latest : (latest = start())),
  };
}

async function* readRange(
  runtime: Runtime,
  tails: Tails,
  source: Source,
  { from = '0-0', to, follow }: ReplayRange,
  ended: Latch,
): AsyncGenerator<StreamEntry, void> {
  const { keys } = source;
  const endsAt = to === undefined ? undefined : timeOf(to);
  const follower = follow
    ? new Follower(runtime, tails, keys, { skipsGaps: true, endsAt }, ended)
    : undefined;
  const isOver = (): boolean => follower?.isClosed ?? ended.isOpen;

  for await (const page of pagesAfter(runtime, keys, idBefore(from), follower)) {
    for (const raw of page) {
      const [id] = raw;
      if (isOver() || (to !== undefined && compareIds(id, to) > 0)) return;
      const entry = await entryOf(runtime, source, follower ? ownCopyOf(raw) : raw);
      if (entry) yield entry;
      if (isOver() || id === to) return;
    }
  }
}

/**
 * The stored entries after an id, in pages that start small and grow to fit, and then the follower's.
 * A plain read costs Redis a tenth of what the follower's check for gaps would.
 */
async function* pagesAfter(
  { redis, server }: Runtime,
  { stream }: StreamKeys,
  after: string,
  follower: Follower | undefined,
): AsyncGenerator<readonly RawEntry[], void> {
  const find = (): Connection => server.connectionFor(stream);
  let cursor = after;
  for (let count = 8; ;) {
    const read = (connection: Connection): Promise<ReadReply> =>
      connection.call('xread', ['COUNT', count, 'STREAMS', stream, cursor]);
    const reply = await (follower?.whenConnected(find, read) ?? redis.try(() => read(find())));
    const page = reply?.[0][1] ?? [];
    const bytes = page.reduce((sum, [, fields]) => sum + sizeOf(fields), 1);
    yield page;
    cursor = page.at(-1)?.[0] ?? cursor;
    if (page.length < count) break;
    count = Math.min(count * 2, Math.ceil((PAGE_BYTES * count) / bytes), PAGE_ENTRIES);
  }
  if (follower) yield* follower.pages(cursor);
}
