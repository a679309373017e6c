import type { RetryingClient } from '../redis/retrying-client.js';
import { COUNT_ENTRIES, DESCRIBE_STREAM } from '../redis/scripts.generated.js';
import { compareIds } from '../wire/ids.js';
import type { StreamKeys } from '../wire/keys.js';

/** What Redis knows of a stream, which need not exist. */
export interface StreamInfo {
  readonly length: number;
  /** Entries ever added. */
  readonly added: number;
  readonly lastId: string;
  readonly groups: string[];
  readonly exists: boolean;
}

type StreamReply = [length: number, added: number, lastId: string, groups: string[], exists?: 1];

export async function describeStream(
  redis: RetryingClient,
  { stream }: Pick<StreamKeys, 'stream'>,
): Promise<StreamInfo> {
  const [length, added, lastId, groups, exists] = await redis.run<StreamReply>(
    DESCRIBE_STREAM,
    [stream],
    [],
  );
  return { length, added, lastId, groups: groups.map(String), exists: exists === 1 };
}

/** The last id of each stream that a group reads. One of them grows whenever a message reaches the group. */
export function lastIdsOf(
  redis: RetryingClient,
  keys: StreamKeys,
  group: string,
): Promise<string[]> {
  return Promise.all(
    [keys.stream, keys.redriven(group)].map(
      async (stream) => (await describeStream(redis, { stream })).lastId,
    ),
  );
}

/** Counts the entries after one id and up to another, a page at a time. */
export async function countEntries(
  redis: RetryingClient,
  { stream }: StreamKeys,
  after: string,
  upTo: string,
): Promise<number> {
  let total = 0;
  for (let from = compareIds(after, upTo) < 0 ? `(${after}` : null; from;) {
    const [cursor, count]: [string | null, number] = await redis.run(
      COUNT_ENTRIES,
      [stream],
      [from, upTo],
    );
    total += count;
    from = cursor;
  }
  return total;
}
