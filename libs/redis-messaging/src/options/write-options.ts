import type { Headers, Priority } from '../wire/entry.js';
import { isRecord } from '../wire/record.js';
import { hasToJson } from '../wire/write-json.js';
import {
  type Checked,
  checkObject,
  invalidOption,
  isObject,
  literal,
  mustBe,
  oneOf,
} from './checks.js';
import { duration, type Duration, durationFrom } from './duration.js';
import { checkIdBesideKeys, ownId, type OwnIdOptions } from './own-id.js';
import { epochOf } from './position.js';

/** The options of `RedisStreams.add`. */
export interface AddOptions {
  /** What the message is about, such as a customer's id. Handlers see it as `ctx.key`. */
  key?: string | number;
  /** Whose message it is. `fair` and `perKey` go by it, in place of `key`. Handlers see it as `ctx.tenant`. */
  tenant?: string | number;
  /** Text that travels beside the payload. Handlers see it as `ctx.headers`. */
  headers?: Readonly<Record<string, string | undefined>>;
  /** A second write with this key adds nothing, and resolves to the first one's id. */
  dedupeKey?: string | number;
  /** How long `dedupeKey` is remembered. Default: `'1h'`. */
  dedupeFor?: Duration;
  /** This long after it was due, a message is acknowledged unrun, unless it has stored a step. */
  ttl?: Duration;
  /** For groups whose handler sets `priorities`. Default: `'normal'`. */
  priority?: Priority;
}

/** The options of `RedisStreams.schedule`: a `delay`, or a time `at` which the message is due. */
export type ScheduleOptions = AddOptions &
  OwnIdOptions &
  ({ delay: Duration; at?: undefined } | { at: Date | string | number; delay?: undefined });

/** What `RedisStreams.schedule` takes beside a `delay`, to make many calls into one message. */
export interface DebounceOptions {
  /** Replaces the message that waits under this key and event type, and starts its `delay` again. */
  debounceKey?: string | number;
  /** The longest that later calls can put it off, from the first. Default: no limit. */
  maxDelay?: Duration;
}

export interface Debounce {
  readonly key: string;
  readonly delay: number;
  readonly maxDelay: number | undefined;
}

/** When a message is due: at an epoch time, or after a delay on Redis's clock. */
export type When = { readonly at: number } | { readonly delay: number };

/** When a scheduled message is due, and what a repeat of it is. */
export interface Timing {
  readonly when: When;
  readonly id?: string | undefined;
  readonly debounce?: Debounce | undefined;
}

const LONGEST_KEY = 1024;

export function keyText(value: unknown, where: string): string {
  const checked = literal(Number.isSafeInteger(value) ? String(value) : value, where);
  if (checked.length <= LONGEST_KEY) return checked;
  throw mustBe(`at most ${LONGEST_KEY} characters long`, value, where);
}

export function headers(value: unknown, where: string): Headers {
  if (!isRecord(value) || Symbol.iterator in value || hasToJson(value))
    throw mustBe('a plain object', value, where);
  for (const [header, given] of Object.entries(value)) {
    if (given !== undefined && typeof given !== 'string')
      throw mustBe('text', given, `${where}: ${JSON.stringify(header)}`);
  }
  return value as Headers;
}

/** A number from before 1973 is most likely seconds, and would make the message due at once. */
export function dueTime(value: unknown, where: string): number {
  const epoch = typeof value === 'number' && value >= 1e11 ? Math.ceil(value) : epochOf(value);
  if (epoch < 1e13) return Math.max(epoch, 0);
  throw mustBe(
    'a Date, epoch milliseconds or ISO text with a zone, before the year 2286',
    value,
    where,
  );
}

export const WRITE_CHECKS = {
  key: keyText,
  tenant: keyText,
  headers,
  dedupeKey: keyText,
  dedupeFor: durationFrom(1),
  ttl: durationFrom(1),
  priority: oneOf<Priority>('high', 'normal', 'low'),
} as const;

/** The options of a write, checked. Durations are milliseconds. */
export type WriteOptions = Checked<typeof WRITE_CHECKS>;

const NONE: WriteOptions = Object.freeze({});

export function checkAddOptions(value: unknown, where: string = 'RedisStreams.add'): WriteOptions {
  if (value === undefined) return NONE;
  if (isObject(value) && (value.delay ?? value.at ?? value.debounceKey) !== undefined)
    throw invalidOption(
      `${where} sends at once. To send later, give the same options to "schedule".`,
    );
  return checkObject(WRITE_CHECKS, value, where);
}

const SCHEDULE_CHECKS = {
  ...WRITE_CHECKS,
  id: ownId,
  delay: duration,
  at: dueTime,
  debounceKey: keyText,
  maxDelay: duration,
} as const;

export function checkScheduleOptions(
  value: unknown,
  where: string = 'RedisStreams.schedule',
): WriteOptions & Timing {
  const {
    delay,
    at: time,
    debounceKey: key,
    maxDelay,
    ...options
  } = checkObject(SCHEDULE_CHECKS, value ?? {}, where);
  checkIdBesideKeys(value, where);
  if (key !== undefined) {
    if (delay === undefined || time !== undefined)
      throw invalidOption(`${where}: "debounceKey" needs a "delay" to start again, and no "at".`);
    if (options.dedupeKey !== undefined) {
      throw invalidOption(
        `${where}: "dedupeKey" keeps the first message, and "debounceKey" the last. Give one of them.`,
      );
    }
    if (maxDelay !== undefined && maxDelay < delay)
      throw invalidOption(`${where}: "maxDelay" can't be shorter than "delay".`);
    return { ...options, when: { delay }, debounce: { key, delay, maxDelay } };
  }
  if (maxDelay !== undefined) throw invalidOption(`${where}: "maxDelay" needs a "debounceKey".`);
  if (delay !== undefined && time === undefined) return { ...options, when: { delay } };
  if (time !== undefined && delay === undefined) return { ...options, when: { at: time } };
  throw invalidOption(`${where}: give either "delay" or "at".`);
}
