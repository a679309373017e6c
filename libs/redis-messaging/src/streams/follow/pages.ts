import { performance } from 'node:perf_hooks';
import type { Connection } from '../../redis/connection.js';
import type { RetryingClient } from '../../redis/retrying-client.js';
import { FIND_END, READ_PAGE } from '../../redis/scripts.generated.js';
import { trimReceiptOf } from '../../retention/trim.js';
import type { RawEntry } from '../../wire/fields.js';
import { compareIds, idAfter, idBefore } from '../../wire/ids.js';
import type { StreamKeys } from '../../wire/keys.js';

const QUICK_REPLY_MS = 20;
const MAX_LOOKS = 4;

/** A position in a stream, up to which everything has been read. */
export interface Cursor {
  readonly id: string;
  /** How many entries were ever added up to here. It shows that a trim took only those. */
  readonly count?: number;
}

export interface Page {
  /** `undefined` if some may have been removed. `cursor` is then the end of the stream. */
  readonly entries: readonly RawEntry[] | undefined;
  readonly cursor: Cursor;
  readonly hasMore: boolean;
}

export interface PageOptions {
  /** Keeps only the entries with one of these keys. */
  readonly kept?: Iterable<string>;
  /** Reads the entries that are left, even if some have been removed. */
  readonly skipsGaps?: boolean;
}

export interface StreamEnd {
  readonly end: Cursor;
  /** The last id at the earlier time that was asked for, or else now. */
  readonly earlierId: string;
}

type PageReply = [lastId: string, added: number, entries?: RawEntry[], nextId?: string];

/** Reads up to 500 entries or about `bytes` after `cursor`. */
export async function readPage(
  connection: Connection,
  keys: StreamKeys,
  { id, count }: Cursor,
  bytes: number,
  { kept = [], skipsGaps }: PageOptions = {},
): Promise<Page> {
  const [lastId, added, entries, nextId] = await connection.run<PageReply>(
    READ_PAGE,
    count === undefined && !skipsGaps ? [keys.stream, trimReceiptOf(keys)] : [keys.stream],
    [id, idAfter(id), id === '0-0' ? 0 : (count ?? ''), bytes, skipsGaps ? 1 : 0, ...kept],
  );
  // Just before the next entry, so that a trim of those that were read is not taken for a loss.
  const cursor = nextId ? { id: idBefore(nextId) } : { id: lastId, count: added };
  return { entries, cursor, hasMore: nextId !== undefined };
}

/** Finds the stream's end, and its last id `ago` ms before the request arrives. */
export async function findEnd(
  redis: Pick<RetryingClient, 'run'>,
  keys: StreamKeys,
  ago?: number,
): Promise<StreamEnd> {
  const [id, count, earlierId] = await redis.run<[string, number, string]>(
    FIND_END,
    ago === undefined ? [keys.stream] : [keys.stream, trimReceiptOf(keys)],
    ago === undefined ? [] : [ago],
  );
  return { end: { id, count }, earlierId };
}

/**
 * Finds the stream's end, and its last id at `time`, a value of `performance.now()`. A slow request
 * would skip entries, so it is made again, and the earliest id wins.
 */
export async function findEndSince(
  connection: Connection,
  keys: StreamKeys,
  time: number,
): Promise<StreamEnd> {
  let earliest: string | undefined;
  for (let looks = 1; ; looks++) {
    const sentAt = performance.now();
    const { end, earlierId } = await findEnd(connection, keys, Math.floor(sentAt - time));
    if (!earliest || compareIds(earlierId, earliest) < 0) earliest = earlierId;
    if (performance.now() - sentAt < QUICK_REPLY_MS || looks === MAX_LOOKS) {
      return { end, earlierId: earliest };
    }
  }
}
