// Text for people, as errors, the command line and the dashboard's page all write it. The page's
// bundle includes this file, so it imports nothing from Node.
import type { Failure } from './failure.js';

const UNITS = [
  ['day', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

/** "2,000", or "0.5" for a small rate. */
export function count(value: number): string {
  return value.toLocaleString('en-US', { maximumFractionDigits: value < 10 ? 1 : 0 });
}

/** "1 job", "2,000 jobs". */
export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** "8 min". A unit is used from two of it, so that rounding is never far off. */
export function duration(ms: number): string {
  const [unit, size] = UNITS.find(([, length]) => ms >= 2 * length) ?? ['ms', 1];
  return withUnit(Math.round(Math.max(ms, 0) / size), unit);
}

/** In the largest unit that loses nothing, since "every 2 h" must not stand for 125 minutes. */
export function exactDuration(ms: number): string {
  const [unit, size] = UNITS.find(([, length]) => ms % length === 0) ?? ['ms', 1];
  return withUnit(ms / size, unit);
}

/** "8 min ago", for a time in epoch ms. */
export function ago(epoch: number): string {
  return `${duration(Date.now() - epoch)} ago`;
}

/** "in 8 min" or "8 min ago". */
export function fromNow(epoch: number): string {
  const ahead = epoch - Date.now();
  return ahead > 0 ? `in ${duration(ahead)}` : ago(epoch);
}

/** An error and its cause. */
export function errorLine({ name, message, cause }: Failure): string {
  return [`${name}:`, message, cause && `(${cause})`].filter(Boolean).join(' ');
}

function withUnit(value: number, unit: string): string {
  return unit === 'day' ? plural(value, unit) : `${value} ${unit}`;
}
