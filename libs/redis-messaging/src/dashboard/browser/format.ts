import type { Failure } from '../../wire/failure.js';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

export function count(value: number): string {
  return value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** A unit is used from two of it, so that rounding is never far off. */
export function duration(ms: number): string {
  const [unit, size] = UNITS.find(([, least]) => ms >= 2 * least) ?? ['ms', 1];
  return `${Math.round(Math.max(ms, 0) / size)} ${unit}`;
}

/** In the largest unit that loses nothing, since "every 1 h" must not stand for 90 minutes. */
export function exactDuration(ms: number): string {
  const [unit, size] = UNITS.find(([, whole]) => ms % whole === 0) ?? ['ms', 1];
  return `${ms / size} ${unit}`;
}

export function errorLine({ name, message, cause }: Failure): string {
  return `${name}: ${message}${cause ? ` (${cause})` : ''}`;
}
