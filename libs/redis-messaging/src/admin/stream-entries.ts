import type { Source } from '../contracts/source.js';
import { LIST_ENTRIES } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { inspect } from '../store/inspect.js';
import { presentEntry, type StreamEntry } from '../wire/entry.js';
import type { RawEntry } from '../wire/fields.js';

type EntriesReply = [cursor: string | null, entries: RawEntry[]];

/** Newest first, for a person to look at: an entry that can't be read is shown unparsed. */
export async function listEntries(
  runtime: Runtime,
  source: Source,
  limit: number,
  before: string | undefined,
): Promise<StreamEntry[]> {
  const entries: StreamEntry[] = [];
  for (let from = before ? `(${before}` : '+'; from && entries.length < limit;) {
    const [cursor, page] = await runtime.redis.run<EntriesReply>(
      LIST_ENTRIES,
      [source.keys.stream],
      [from, limit - entries.length],
    );
    for (const [id, fields] of page) {
      entries.push(presentEntry(String(id), inspect(runtime, source, fields)));
    }
    from = cursor?.toString() ?? '';
  }
  return entries;
}
