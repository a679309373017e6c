import { endable } from '../async/endable.js';
import type { Latch } from '../async/latch.js';
import { sleep } from '../async/timers.js';
import type { Source } from '../contracts/source.js';
import type { ReplayRange } from '../options/replay-options.js';
import { isOutage } from '../redis/call-error.js';
import type { Connection } from '../redis/connection.js';
import type { Runtime } from '../runtime.js';
import type { StreamEntry } from '../wire/entry.js';
import { type RawEntry, type ReadReply, sizeOf } from '../wire/fields.js';
import { compareIds, idBefore, timeOf } from '../wire/ids.js';
import type { StreamKeys } from '../wire/keys.js';
import { entryOf } from './read-entry.js';

const PAGE_ENTRIES = 500;
const PAGE_BYTES = 4 * 2 ** 20;

/** The first loop over the result shares its iterator. Each later loop reads the range afresh. */
export function replay(
  runtime: Runtime,
  source: Source,
  range: ReplayRange,
): AsyncIterableIterator<StreamEntry> {
  const start = (): Required<AsyncIterableIterator<StreamEntry>> =>
    endable((ended) => readRange(runtime, source, range, ended), range.signal);
  let latest = start();
  let loops = 0;
  return {
    next: () => latest.next(),
    return: () => latest.return(),
    throw: (error: unknown) => latest.throw(error),
    [Symbol.asyncIterator]: () => (loops++ === 0 ? latest : (latest = start())),
  };
}

/** Reads a stream page by page, outside any group. History and live entries come by one cursor. */
async function* readRange(
  runtime: Runtime,
  source: Source,
  { from = '0-0', to, follow = false }: ReplayRange,
  ended: Latch,
): AsyncGenerator<StreamEntry, void> {
  const { server, redis } = runtime;
  const { keys } = source;
  const reader = follow ? server.connect(keys.stream) : undefined;
  let hasEnded = false;
  const isOver = (): boolean => hasEnded || Boolean(reader?.isClosed);
  const hangUp = (): void => void (reader && server.disconnect(reader));
  const ignoreShutdown = runtime.ended.onOpen(hangUp);
  ended.onOpen(() => {
    hasEnded = true;
    ignoreShutdown();
    hangUp();
  });

  for (let cursor = idBefore(from), count = 8; !isOver() && cursor !== to;) {
    const page = reader
      ? await awaitPage(reader, keys, cursor, count)
      : await redis.try(() => readPage(server.connectionFor(keys.stream), keys, cursor, count));
    let bytes = 1;
    for (const [id, fields] of page ?? []) {
      cursor = id;
      if (isOver() || (to !== undefined && compareIds(cursor, to) > 0)) return;
      bytes += sizeOf(fields);
      const entry = await entryOf(runtime, source, [id, fields]);
      if (entry) yield entry;
    }
    if (!page) continue;
    const isCaughtUp = page.length < count;
    if (isCaughtUp && (!follow || (to && page.length === 0 && timeOf(to) < new Date()))) return;
    const fitting = Math.ceil((PAGE_BYTES * Math.max(page.length, 1)) / bytes);
    count = Math.min(isCaughtUp ? count : count * 2, fitting, PAGE_ENTRIES);
  }
}

async function readPage(
  connection: Connection,
  keys: StreamKeys,
  cursor: string,
  count: number,
  ...block: (string | number)[]
): Promise<RawEntry[]> {
  const args = ['COUNT', count, ...block, 'STREAMS', keys.stream, cursor];
  return (await connection.call<ReadReply>('xread', args))?.[0][1] ?? [];
}

/** Resolves to `undefined` in an outage, which a follower sits out. */
async function awaitPage(
  reader: Connection,
  keys: StreamKeys,
  cursor: string,
  count: number,
): Promise<RawEntry[] | undefined> {
  await reader.ready();
  try {
    return await readPage(reader, keys, cursor, count, 'BLOCK', reader.blockTime);
  } catch (error) {
    if (!isOutage(error)) throw error;
    if (!reader.isClosed) await sleep(50);
    return undefined;
  }
}
