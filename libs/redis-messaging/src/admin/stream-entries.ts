import type { Source } from '../contracts/source.js';
import { LIST_ENTRIES } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { inspectEntry, presentEntry, type StreamEntry } from '../wire/entry.js';
import type { RawEntry } from '../wire/fields.js';

type EntriesReply = [cursor: string | null, entries: RawEntry[]];

/** Newest first, for a person to look at: an entry that can't be read is shown unparsed. */
export async function listEntries(
  { redis, settings }: Runtime,
  { keys, contract }: Source,
  limit: number,
  before: string | undefined,
): Promise<StreamEntry[]> {
  const entries: StreamEntry[] = [];
  for (let from = before ? `(${before}` : '+'; from && entries.length < limit;) {
    const [cursor, page] = await redis.run<EntriesReply>(
      LIST_ENTRIES,
      [keys.stream],
      [from, limit - entries.length],
    );
    for (const [id, fields] of page) {
      entries.push(
        presentEntry(String(id), inspectEntry(fields, contract, settings.maxMessageBytes)),
      );
    }
    from = cursor?.toString() ?? '';
  }
  return entries;
}
