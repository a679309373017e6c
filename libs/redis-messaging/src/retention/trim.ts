import type { RetentionPolicy } from '../options/retention-options.js';
import { TRIM } from '../redis/scripts.generated.js';
import type { ScriptRunner } from '../store/group-store.js';
import type { StreamKeys } from '../wire/keys.js';

/** A group with more waiting messages than a trim steps over. */
export interface Holdup {
  readonly group: string;
  /** That of its oldest waiting message, or `''`. */
  readonly key: string;
}

export interface Trimmed {
  /** The entries that remain. */
  readonly length: number;
  /** The dead letters that remain, if the policy has a limit for them. */
  readonly deadLetters: number;
  /** Whether there may be more to remove now. */
  readonly hasMore: boolean;
  readonly holdup: Holdup | undefined;
}

type TrimReply = [
  length: number,
  deadLetters: number,
  hasMore: 0 | 1,
  holdup?: [group: string, key: string | Buffer] | null,
];

/**
 * A string with the highest id that retention has removed from a stream, and how many entries had gone
 * by then. Redis records only the count, so a follower needs this to tell a trim from a gap.
 */
export function trimReceiptOf(keys: StreamKeys): string {
  return keys.receipt('trim');
}

/** Removes some of what the policy no longer keeps. */
export async function trim(
  runner: ScriptRunner,
  keys: StreamKeys,
  { maxAge, maxLength, deadLetterMaxAge }: RetentionPolicy,
): Promise<Trimmed> {
  const [length, deadLetters, hasMore, heldUpBy] = await runner.run<TrimReply>(
    TRIM,
    [
      keys.stream,
      trimReceiptOf(keys),
      keys.lateLines(''),
      keys.deadLetters,
      keys.deadLetterCounts,
      keys.deadLetterVersions,
      keys.lockedLetters,
      keys.keptLetters,
    ],
    [maxAge ?? '', maxLength ?? '', deadLetterMaxAge ?? ''],
  );
  const [group, key] = heldUpBy ?? [];
  const holdup = group === undefined ? undefined : { group, key: String(key) };
  return { length, deadLetters, hasMore: hasMore === 1, holdup };
}
