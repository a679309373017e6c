import { checkObject, flag, isObject, mustBe, wholeNumber } from './checks.js';
import { type Duration, durationFrom } from './duration.js';

/** When a group's breaker opens, and for how long. */
export interface BreakerOptions {
  /** The share of the latest runs that must have failed, above 0 and up to 1. Default: 0.5. */
  failureRate?: number | string;
  /** It stays closed until so many runs have ended. The latest runs are twice this many. Default: 10. */
  minimumRuns?: number | string;
  /** The time between trial runs. Default: `'30s'`. */
  openFor?: Duration;
}

export interface BreakerSettings {
  readonly failureRate: number;
  readonly minimumRuns: number;
  readonly openFor: number;
}

const DEFAULTS: BreakerSettings = { failureRate: 0.5, minimumRuns: 10, openFor: 30_000 };
const CHECKS = { failureRate, minimumRuns: wholeNumber(1, 5000), openFor: durationFrom(1) };

function failureRate(value: unknown, where: string): number {
  const rate = typeof value === 'string' ? Number(value) : value;
  if (typeof rate === 'number' && rate > 0 && rate <= 1) return rate;
  throw mustBe('a share above 0 and up to 1, such as 0.5', value, where);
}

export function breaker(value: unknown, where: string): BreakerSettings | false {
  if (!isObject(value)) return flag(value, where) && DEFAULTS;
  return { ...DEFAULTS, ...checkObject(CHECKS, value, where) };
}
