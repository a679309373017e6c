import type { WriteOptions } from '../options/write-options.js';
import type { Argument } from '../redis/resp.js';
import type { EntryTerms } from '../store/scripts/add.js';
import type { Written } from '../wire/fields.js';
import type { StreamKeys } from '../wire/keys.js';

/** An entry that is ready for Redis. */
export interface EncodedEntry {
  readonly fields: readonly Written[];
  readonly options: Pick<WriteOptions, 'ttl' | 'dedupeKey' | 'dedupeFor'>;
  readonly scheduleId?: string | undefined;
}

const DEFAULT_DEDUPE_MS = 3_600_000;

/** The keys and arguments of a script that adds a batch. `head` is its first two arguments. */
export function addArguments(
  keys: StreamKeys,
  receipt: string,
  head: readonly [batch: number, limit: number],
  entries: readonly EncodedEntry[],
): [keys: string[], args: Argument[]] {
  const scriptKeys = [keys.list ?? keys.stream, receipt, keys.scheduled];
  const args: Argument[] = [...head];
  for (const { fields, options, scheduleId } of entries) {
    const { ttl, dedupeKey, dedupeFor = DEFAULT_DEDUPE_MS } = options;
    const terms: EntryTerms = {
      count: fields.length,
      ttl,
      scheduleId,
      isJob: keys.list ? true : undefined,
    };
    if (dedupeKey !== undefined) {
      terms.dedupe = [
        scriptKeys.push(keys.dedupe(scheduleId ? 'schedule' : 'add', dedupeKey)),
        dedupeFor,
      ];
    }
    const isPlain = ttl === undefined && !scheduleId && !terms.dedupe && !terms.isJob;
    args.push(isPlain ? fields.length : JSON.stringify(terms), ...fields);
  }
  return [scriptKeys, args];
}
