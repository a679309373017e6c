import { COUNT_VERSIONS, TALLY_LETTERS } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import type { GroupStore } from '../store/group-store.js';
import { pairsOf } from '../wire/fields.js';
import type { StreamKeys } from '../wire/keys.js';

/** How many messages began under each version. A version with none is left out. */
export type Versions = Readonly<Record<number, number>>;

/** Messages that wait for a process of a higher version than any that is live. */
export interface Stranded {
  readonly messages: number;
  readonly version: number;
}

type VersionsReply = [
  /** Versions and counts in turn. */
  counts: number[],
  /** How many messages can't run, because they need a higher version than any live consumer has. */
  stranded: number,
  /** The highest version that those messages need. */
  needed: number,
];

/** Limits one call to about 20,000 letters. The next call goes on from there. */
const MOST_PAGES_TALLIED = 50;

/**
 * Adds the stream's new dead letters to the counts by version. The counts are in Redis, so a letter
 * that any process has counted is not read again.
 */
export async function tallyLetters({ redis }: Runtime, keys: StreamKeys): Promise<void> {
  const scriptKeys = [keys.deadLetters, keys.deadLetterVersions];
  for (let page = 0; page < MOST_PAGES_TALLIED; page++)
    if (!(await redis.run<0 | 1>(TALLY_LETTERS, scriptKeys, []))) return;
}

export async function countVersions(
  { redis }: Runtime,
  store: GroupStore,
): Promise<{ versions: Versions; stranded: Stranded | undefined }> {
  const [counts, messages, version] = await store.run<VersionsReply>(COUNT_VERSIONS, [], redis);
  return {
    versions: Object.fromEntries(pairsOf(counts)),
    stranded: messages > 0 ? { messages, version } : undefined,
  };
}
