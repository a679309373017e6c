import { performance } from 'node:perf_hooks';
import { pauseAfter, sleep } from '../async/timers.js';
import { isOutage } from './call-error.js';

const LONGEST_OUTAGE_PAUSE_MS = 250;
/** Any other error is unlikely to pass by itself. */
const LONGEST_ERROR_PAUSE_MS = 2000;

export interface RetryRules {
  /** Whether to try again after this error. Default: only in an outage. */
  readonly shouldRetry?: (error: unknown) => boolean;
  /** From this value of `performance.now()` on, every error is thrown. Default: never. */
  readonly deadline?: number;
  /** The longest pause between tries, in ms. Default: 250 in an outage, and 2000 otherwise. */
  readonly longestPause?: number;
}

type Call<T> = (isRetry: boolean) => Promise<T>;

/**
 * Makes a call again until it succeeds, with growing pauses. The first try starts at once. If
 * `signal` aborts, it makes no further try, and resolves to `undefined`.
 */
export function throughOutages<T>(call: Call<T>, rules?: RetryRules): Promise<T>;
export function throughOutages<T>(
  call: Call<T>,
  rules: RetryRules,
  signal: AbortSignal,
): Promise<T | undefined>;
export async function throughOutages<T>(
  call: Call<T>,
  { shouldRetry = isOutage, deadline = Infinity, longestPause }: RetryRules = {},
  signal?: AbortSignal,
): Promise<T | undefined> {
  for (let tries = 1; !signal?.aborted; tries++) {
    try {
      return await call(tries > 1);
    } catch (error) {
      const timeLeft = deadline - performance.now();
      if (!shouldRetry(error) || timeLeft <= 0) throw error;
      const longest = isOutage(error) ? LONGEST_OUTAGE_PAUSE_MS : LONGEST_ERROR_PAUSE_MS;
      await sleep(Math.min(pauseAfter(tries, longestPause ?? longest), timeLeft), signal);
    }
  }
  return undefined;
}
