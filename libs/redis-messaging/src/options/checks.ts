import { inspect } from 'node:util';
import { RedisMessagingError } from '../errors.js';
import { isRecord, typeOf } from '../wire/record.js';
import { redact } from '../wire/redact.js';

/** Turns what a user gave into a clean value, or throws. `where` names the option in errors. */
export type Check<T> = (value: unknown, where: string) => T;

export type Checked<Shape> = {
  [Key in keyof Shape]?: Shape[Key] extends Check<infer T> ? T : never;
};

export function invalidOption(message: string): RedisMessagingError {
  return new RedisMessagingError('INVALID_OPTION', message);
}

/** The error for a value of the wrong kind. Objects and URLs may hold secrets and aren't shown. */
export function mustBe(expected: string, value: unknown, where: string): RedisMessagingError {
  return invalidOption(`${where} must be ${expected}, but it is ${shown(value)}.`);
}

function shown(value: unknown): string {
  if (typeof value === 'string' && /^[^:]*:.*@/s.test(value)) return 'a URL';
  if (isObject(value) && typeOf(value) === 'URL') return 'a URL object';
  return redact(inspect(value, { depth: -1, maxStringLength: 60 }));
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A `Date`, `Map` or promise has no keys, and would pass for an object with no option set. */
function isOptions(value: unknown): value is Record<string, unknown> {
  return isRecord(value) || (isObject(value) && typeOf(value) === 'Module');
}

/** Checks each key of an object and refuses unknown keys. Unset keys are left out. */
export function checkObject<Shape extends Record<string, Check<unknown>>>(
  shape: Shape,
  value: unknown,
  where: string,
): Checked<Shape> {
  if (!isOptions(value)) throw mustBe('an object of options', value, where);
  const checked: Record<string, unknown> = {};
  for (const [key, given] of Object.entries(value)) {
    const check = Object.hasOwn(shape, key) ? shape[key] : undefined;
    if (!check) throw unknownKey(key, Object.keys(shape), where);
    if (given !== undefined) checked[key] = check(given, `${where}: "${key}"`);
  }
  return checked as Checked<Shape>;
}

function unknownKey(key: string, known: string[], where: string): RedisMessagingError {
  const stem = (name: string): string =>
    name
      .toLowerCase()
      .replace(/[\s_-]/g, '')
      .slice(0, 4);
  const near = known.filter((name) => stem(name) === stem(key));
  const hint = near.length > 0 ? ` Did you mean "${near.join('" or "')}"?` : '';
  return invalidOption(
    `${where}: there is no option ${JSON.stringify(key)}.${hint} The options are ${known.join(', ')}.`,
  );
}

export function listOf<T>(check: Check<T>): Check<T[]> {
  return (value, where) => {
    if (!Array.isArray(value)) throw mustBe('an array', value, where);
    return value.map((item, index) => check(item, `${where}[${index}]`));
  };
}

/** A whole number, or the text of one, as an environment variable gives it. */
export function wholeNumber(least: number, most: number = Number.MAX_SAFE_INTEGER): Check<number> {
  return (value, where) => {
    const number = typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value;
    if (typeof number === 'number' && Number.isInteger(number)) {
      if (number >= least && number <= most) return number;
    }
    const range = most < Number.MAX_SAFE_INTEGER ? `${least} to ${most}` : `${least} up`;
    throw mustBe(`a whole number from ${range}`, value, where);
  };
}

export function flag(value: unknown, where: string): boolean {
  const word = typeof value === 'string' ? value.trim().toLowerCase() : value;
  if (word === true || word === 'true') return true;
  if (word === false || word === 'false') return false;
  throw mustBe('true or false', value, where);
}

/** One of some words, in any letter case. */
export function oneOf<const Word extends string>(...words: Word[]): Check<Word> {
  const quoted = words.map((word) => `'${word}'`);
  return (value, where) => {
    const word = typeof value === 'string' ? value.trim().toLowerCase() : value;
    if (words.includes(word as Word)) return word as Word;
    throw mustBe(`${quoted.slice(0, -1).join(', ')} or ${quoted.at(-1)}`, value, where);
  };
}

export function text(value: unknown, where: string): string {
  if (typeof value === 'string' && value.isWellFormed()) return value;
  throw mustBe('text', value, where);
}

/** The name of a stream or group. A stray space would silently name another one. */
export function name(value: unknown, where: string): string {
  if (typeof value === 'string' && value !== '' && value === value.trim())
    return text(value, where);
  throw mustBe('a name, with no space at either end', value, where);
}

/** Text that may be built from users' data, such as a channel, and is taken exactly as it is. */
export function literal(value: unknown, where: string): string {
  if (value === '') throw mustBe('text that is not empty', value, where);
  return text(value, where);
}

export function callable(value: unknown, where: string): (...args: unknown[]) => unknown {
  if (typeof value === 'function') return value as (...args: unknown[]) => unknown;
  throw mustBe('a function', value, where);
}
