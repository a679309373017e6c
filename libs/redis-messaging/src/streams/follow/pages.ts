import { performance } from 'node:perf_hooks';
import type { Connection } from '../../redis/connection.js';
import { trimReceiptOf } from '../../retention/trim.js';
import type { RawEntry } from '../../wire/fields.js';
import { compareIds, idAfter, idBefore } from '../../wire/ids.js';
import type { StreamKeys } from '../../wire/keys.js';
import { type EndReply, FIND_END, type PageReply, READ_PAGE } from './scripts.js';

const QUICK_REPLY_MS = 20;
const MAX_LOOKS = 4;

/** A place in a stream, up to which everything has been read. */
export interface Cursor {
  readonly id: string;
  /** How many entries were ever added up to here. It shows that a trim took only those. */
  readonly count?: number;
}

export interface Page {
  /** `undefined` where some may be gone. `cursor` is then the end of the stream. */
  readonly entries: readonly RawEntry[] | undefined;
  readonly cursor: Cursor;
  readonly hasMore: boolean;
}

/** Reads up to 500 entries or about `bytes` after `cursor`, and keeps those of `key`. */
export async function readPage(
  connection: Connection,
  keys: StreamKeys,
  { id, count }: Cursor,
  bytes: number,
  key: string = '',
): Promise<Page> {
  const [lastId, added, entries, nextId] = await connection.run<PageReply>(
    READ_PAGE,
    count === undefined ? [keys.stream, trimReceiptOf(keys)] : [keys.stream],
    [id, idAfter(id), id === '0-0' ? 0 : (count ?? ''), bytes, key],
  );
  // Just before the next entry, so that a trim of those that were read is not taken for a loss.
  const cursor = nextId ? { id: idBefore(nextId) } : { id: lastId, count: added };
  return { entries, cursor, hasMore: nextId !== undefined };
}

/**
 * Finds the stream's end, and its last id at `time`, a value of `performance.now()`. Redis counts back
 * from the request's arrival, so a slow one would skip entries. It is made again, and the earliest id wins.
 */
export async function findEndSince(
  connection: Connection,
  keys: StreamKeys,
  time: number,
): Promise<EndReply> {
  let earliest: string | undefined;
  for (let looks = 1; ; looks++) {
    const sentAt = performance.now();
    const ago = Math.floor(sentAt - time);
    const [lastId, added, id] = await connection.run<EndReply>(
      FIND_END,
      [keys.stream, trimReceiptOf(keys)],
      [ago],
    );
    if (!earliest || compareIds(id, earliest) < 0) earliest = id;
    if (performance.now() - sentAt < QUICK_REPLY_MS || looks === MAX_LOOKS) {
      return [lastId, added, earliest];
    }
  }
}
