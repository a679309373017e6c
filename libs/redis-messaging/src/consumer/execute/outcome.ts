import { types } from 'node:util';
import { ownCodeOf, putsOff, RedisMessagingError } from '../../errors.js';
import type { JobFailedError } from '../../jobs/job-errors.js';
import { invalidOption } from '../../options/checks.js';
import { duration, type Duration } from '../../options/duration.js';
import { defaultBackoff, type HandlerSettings } from '../../options/handler-options.js';
import type { Ending, OtherType } from '../../store/records.js';
import type { Wait } from '../../store/run-writes.js';
import type { Fault } from '../../telemetry-hooks.js';
import { CANCELLATION } from '../../wire/job.js';

/** Throw it from a handler to run the message again after `delay` or at a date, at no cost in attempts. */
export class RetryLaterError extends RedisMessagingError {
  override readonly name: string = 'RetryLaterError';
  /** The wait, in milliseconds. */
  readonly delay: number;

  constructor(delay: Duration | Date, message: string = 'The handler asked to run again later.') {
    super('RETRY_LATER', message);
    this.delay = delayOf(delay, 'RetryLaterError: the delay');
  }
}

function delayOf(value: unknown, where: string): number {
  if (types.isDate(value)) return duration(Math.max(value.getTime() - Date.now(), 0), where);
  if (typeof value !== 'string' || !/^\s*\d{1,20}\s*$/.test(value)) return duration(value, where);
  const digits = value.trim();
  throw invalidOption(
    `${where} "${digits}" has no unit, and a Retry-After header means seconds. Write '${digits}s' or '${digits}ms'.`,
  );
}

export interface Retry {
  readonly next: 'retry';
  readonly delay: number;
  /** The message's failed runs from now on. */
  readonly failures: number;
  readonly error: unknown;
  /** The largest batch that the message may join from now on. Set only if the limit changes. */
  readonly batchLimit?: number;
  /** Set if it waits for an encryption key: since when, in epoch ms. */
  readonly keyWaitSince?: number;
}

export interface GivenUp extends Ending {
  readonly next: 'dead-letter';
}

/** The handler has no method for the message's type. It is left to a process that has one, if there is any. */
export interface PassedOn extends OtherType {
  readonly next: 'pass-on';
  readonly otherwise: Outcome;
}

export interface Suspension {
  readonly next: 'suspend';
  readonly waits: readonly Wait[];
  /** Lines for its journal. */
  readonly lines?: string | undefined;
  /** The most ms until it runs again, even if no wait has ended. */
  readonly recheckIn?: number | undefined;
  /** Set if a step has failed in this run, and waits for its next attempt. */
  readonly failure?: Fault;
}

export type Failed = Retry | GivenUp;

/** What becomes of a message. One that has expired is acknowledged too. A job's `result` is JSON. */
export type Outcome =
  | { readonly next: 'acknowledge'; readonly result?: string }
  | { readonly next: 'expire' | 'release' }
  /** It began under this higher version, and is left to a process that has it. */
  | { readonly next: 'leave'; readonly version: number }
  | Suspension
  | PassedOn
  | Failed;

export const ACKNOWLEDGED: Outcome = { next: 'acknowledge' };
export const EXPIRED: Outcome = { next: 'expire' };
export const CANCELLED: Outcome = {
  next: 'dead-letter',
  reason: 'cancelled',
  error: CANCELLATION,
  isQuiet: true,
  passes: 'none',
};
export const GIVEN_BACK: Outcome = { next: 'release' };

/** Finding one bad member fails at most three batches in a row, so more point to an outage. */
const FAILED_RUNS_OF_AN_OUTAGE = 4;

export function outcomeOf(
  error: unknown,
  attempt: number,
  { retries, backoff }: Pick<HandlerSettings, 'retries' | 'backoff'>,
  onBadBackoff: (error: unknown) => void,
): Failed {
  const code = ownCodeOf(error);
  if (code === 'RETRY_LATER') {
    return { next: 'retry', delay: (error as RetryLaterError).delay, failures: attempt - 1, error };
  }
  const isChilds = code === 'JOB_FAILED' && (error as JobFailedError).isChild;
  if (code === 'UNRECOVERABLE' || isChilds)
    return { next: 'dead-letter', reason: 'unrecoverable', error };
  if (code === 'INVALID_MESSAGE') return { next: 'dead-letter', reason: 'invalid', error };
  if (attempt > retries || code === 'STEP_FAILED')
    return { next: 'dead-letter', reason: 'failed', error };
  const delay = backoffAfter(backoff, attempt, error, onBadBackoff);
  return { next: 'retry', delay, failures: attempt, error };
}

/** `outcomeOf` for an open breaker's trial, which uses up no attempt unless a retry could not help. */
export function trialOutcomeOf(
  error: unknown,
  attempt: number,
  { backoff }: Pick<HandlerSettings, 'backoff'>,
  onBadBackoff: (error: unknown) => void,
): Failed {
  const outcome = outcomeOf(error, attempt, { retries: Infinity, backoff }, onBadBackoff);
  const isOutage = isOutageSign(error);
  return outcome.next === 'retry' && isOutage ? { ...outcome, failures: attempt - 1 } : outcome;
}

/** Whether an error that allows a retry may come from a provider that is down. */
export function isOutageSign(error: unknown): boolean {
  return !putsOff(error) && ownCodeOf(error) !== 'STEPS_CHANGED';
}

/** A backoff function that fails is reported, and the default backoff stands in for it. */
export function backoffAfter(
  backoff: HandlerSettings['backoff'],
  attempt: number,
  error: unknown,
  onBadBackoff: (error: unknown) => void,
): number {
  try {
    return backoff(attempt, error);
  } catch (backoffError) {
    onBadBackoff(backoffError);
    return defaultBackoff(attempt);
  }
}

/**
 * The outcome of a member whose whole batch has failed. `own` is the outcome that it would get if
 * it had failed alone. The batch is retried whole once, and then in halves, so that no message is
 * given up for another's fault. Halving is immediate and costs no attempt, unless so many runs have
 * failed in a row that an outage is likely.
 */
export function batchOutcomeOf(
  own: Failed,
  failures: number,
  batchSize: number,
  failedRuns: number,
): Retry {
  const batchLimit = Math.ceil(batchSize / 2);
  if (own.next === 'retry') {
    const isPostponed = own.failures === failures;
    if (isPostponed || failures === 0) return own;
    if (failedRuns >= FAILED_RUNS_OF_AN_OUTAGE) return { ...own, batchLimit };
  }
  return { next: 'retry', delay: 0, failures, error: own.error, batchLimit };
}
