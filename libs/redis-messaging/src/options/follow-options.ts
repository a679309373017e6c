import { type Checked, checkObject, invalidOption, mustBe } from './checks.js';
import { signal } from './replay-options.js';
import { keyText } from './write-options.js';

/** The options of `RedisStreams.follow`. */
export interface FollowOptions {
  /** The id of the last entry seen, such as a `Last-Event-ID`. `'0-0'` is the start. Default: now. */
  after?: string | null | undefined;
  /** Only the entries with this key. Default: all. */
  key?: string | number;
  /** Ends the feed, without an error. */
  signal?: AbortSignal;
}

/** Any text passes. It comes from a client, so a bad id is the feed's failure and not the caller's. */
function after(value: unknown, where: string): string | undefined {
  if (value === null) return undefined;
  if (typeof value === 'string') return value.trim() || undefined;
  throw mustBe("an entry id such as '1767225600000-0'", value, where);
}

const CHECKS = { after, key: keyText, signal } as const;

export type CheckedFollowOptions = Checked<typeof CHECKS>;

export function checkFollowOptions(value: unknown): CheckedFollowOptions {
  const options = checkObject(CHECKS, value, 'RedisStreams.follow');
  // A missing user id must not show everybody's entries.
  if (options.key === undefined && Object.hasOwn(value as object, 'key')) {
    throw invalidOption(
      'RedisStreams.follow: "key" is undefined. To follow every key, leave the option out.',
    );
  }
  return options;
}
