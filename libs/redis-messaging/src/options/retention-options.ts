import { type Checked, checkObject, isObject, mustBe, name, wholeNumber } from './checks.js';
import { type Duration, durationFrom } from './duration.js';

/** What a stream keeps. Neither limit ever removes an entry that a group has yet to finish. */
export interface RetentionOptions {
  /** Finished entries older than this are removed. On a stream with no group, every entry counts as finished. Default: no limit. */
  maxAge?: Duration;
  /** The oldest finished entries are removed while the stream is longer. Default: no limit. */
  maxLength?: number | string;
  /** Dead letters older than this are removed. Default: no limit. */
  deadLetterMaxAge?: Duration;
}

const CHECKS = {
  maxAge: durationFrom(1),
  maxLength: wholeNumber(0),
  deadLetterMaxAge: durationFrom(1),
} as const;

export type RetentionPolicy = Checked<typeof CHECKS>;

/** Policies by a stream's name, in which `*` stands for any text. */
export type RetentionRules = ReadonlyMap<string, RetentionPolicy>;

export function retention(value: unknown, where: string): RetentionRules {
  if (!isObject(value) || Symbol.iterator in value) {
    throw mustBe("an object such as { orders: { maxAge: '7d' } }", value, where);
  }
  return new Map(
    Object.entries(value).map(([stream, policy]): [string, RetentionPolicy] => [
      name(stream, `${where}: each key`),
      checkObject(CHECKS, policy, `${where} of the stream "${stream}"`),
    ]),
  );
}

/** A stream's own rule, or else that of the longest name with `*` that covers it. */
export function policyFor(rules: RetentionRules, stream: string): RetentionPolicy | undefined {
  const [best] = [...rules.keys()]
    .filter((pattern) => covers(pattern, stream))
    .sort((a, b) => b.length - a.length);
  return rules.get(stream) ?? (best === undefined ? undefined : rules.get(best));
}

function covers(pattern: string, stream: string): boolean {
  const [head = '', ...parts] = pattern.split('*');
  const tail = parts.pop();
  if (tail === undefined || !stream.startsWith(head)) return false;
  let offset = head.length;
  for (const part of parts) {
    const found = stream.indexOf(part, offset);
    if (found < 0) return false;
    offset = found + part.length;
  }
  return stream.length - offset >= tail.length && stream.endsWith(tail);
}
