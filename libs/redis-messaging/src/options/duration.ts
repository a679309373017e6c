import { type Check, invalidOption, mustBe } from './checks.js';

/** Milliseconds, or text such as `'500ms'`, `'30s'`, `'1h 30m'` or `'14 days'`. */
export type Duration = number | string;

const UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(ms|msecs?|millis|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, 1000],
  [/^(m|mins?|minutes?)$/i, 60_000],
  [/^(h|hrs?|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, 86_400_000],
  [/^(w|wks?|weeks?)$/i, 604_800_000],
];
const LONGEST = 100 * 365 * 86_400_000;
const EXPECTED = "a duration: milliseconds, or text such as '500ms', '30s', '5m', '2h' or '14d'";

/** A duration of 100 years at most, in whole milliseconds. */
export function duration(value: unknown, where: string): number {
  const ms = typeof value === 'string' && value.length < 100 ? parse(value.trim(), where) : value;
  if (typeof ms === 'number' && ms >= 0 && ms <= LONGEST) return Math.round(ms);
  throw mustBe(EXPECTED, value, where);
}

export function durationFrom(least: number): Check<number> {
  return (value, where) => {
    const ms = duration(value, where);
    if (ms >= least) return ms;
    throw mustBe(`at least ${least} ms (a bare number is milliseconds)`, value, where);
  };
}

function parse(text: string, where: string): number {
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  let total = 0;
  const rest = text.replace(
    /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)[\s,]*/giy,
    (_part: string, amount: string, unit: string) => {
      if (unit === 'M') {
        throw invalidOption(`${where}: 'M' could be minutes or months. Write 'min', or use days.`);
      }
      total += Number(amount) * (UNITS.find(([form]) => form.test(unit))?.[1] ?? NaN);
      return '';
    },
  );
  return text !== '' && rest === '' ? total : NaN;
}
