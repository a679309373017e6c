import type { Failure } from '../wire/failure.js';
import { errorLine, fromNow } from '../wire/format.js';
import { preview } from '../wire/preview.js';

/** Well within what `JSON.stringify` can recurse through. */
const DEEPEST = 500;

/** A time as `--from` and `--to` take it, and how far off it is. */
export function moment(time: Date): string {
  // Another program can choose an id that is beyond any date.
  if (Number.isNaN(time.getTime())) return '-';
  return `${time.toJSON()} (${fromNow(time.getTime())})`;
}

/** An error and its cause, short enough for a table. */
export function shortError(error: Failure): string {
  return clipped(errorLine(error), 120);
}

/** A payload or a result, short enough for a table. */
export function valueLine(value: unknown): string {
  return value === undefined ? '-' : preview(value, 120).text;
}

/** Keeps both ends, since long errors tend to differ at the end. */
export function shortLabel(label: string): string {
  const characters = Array.from(label.replace(/\s+/g, ' '));
  if (characters.length > 160) characters.splice(80, characters.length - 159, '…');
  return characters.join('');
}

function clipped(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text;
}

/** JSON on one line. Bytes become `{ base64 }`, and a payload too deep to print becomes a sketch. */
export function toJson(value: unknown): string {
  return JSON.stringify(
    value,
    function (this: Record<string, unknown>, key: string, member: unknown): unknown {
      const original = this[key];
      if (Buffer.isBuffer(original)) return { base64: original.toString('base64') };
      return key === 'payload' && isTooDeep(member) ? preview(member, 2000).text : member;
    },
  );
}

function isTooDeep(value: unknown, depth: number = 0): boolean {
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return false;
  return depth > DEEPEST || Object.values(value).some((member) => isTooDeep(member, depth + 1));
}
