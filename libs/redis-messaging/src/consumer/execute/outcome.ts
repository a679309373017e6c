import { isOwnError, RedisMessagingError } from '../../errors.js';
import { duration, type Duration } from '../../options/duration.js';
import { defaultBackoff, type HandlerSettings } from '../../options/handler-options.js';
import type { DeadLetterReason } from '../../wire/dead-letter.js';

/** Throw it from a handler to run the message again after `delay`, at no cost in attempts. */
export class RetryLaterError extends RedisMessagingError {
  override readonly name: string = 'RetryLaterError';
  /** The wait, in milliseconds. */
  readonly delay: number;

  constructor(delay: Duration, message: string = 'The handler asked to run again later.') {
    super('RETRY_LATER', message);
    this.delay = duration(delay, 'RetryLaterError: the delay');
  }
}

/** What becomes of a message whose run has failed. */
export type Outcome =
  | { readonly next: 'retry'; readonly delay: number; readonly failures: number }
  | { readonly next: 'dead-letter'; readonly reason: DeadLetterReason };

/** A backoff function that fails is reported, and the default backoff stands in for it. */
export function outcomeOf(
  error: unknown,
  attempt: number,
  { retries, backoff }: Pick<HandlerSettings, 'retries' | 'backoff'>,
  onBadBackoff: (error: unknown) => void,
): Outcome {
  const code = codeOf(error);
  if (code === 'RETRY_LATER') {
    return { next: 'retry', delay: (error as RetryLaterError).delay, failures: attempt - 1 };
  }
  if (code === 'UNRECOVERABLE') return { next: 'dead-letter', reason: 'unrecoverable' };
  if (code === 'INVALID_MESSAGE') return { next: 'dead-letter', reason: 'invalid' };
  if (attempt > retries) return { next: 'dead-letter', reason: 'failed' };
  try {
    return { next: 'retry', delay: backoff(attempt, error), failures: attempt };
  } catch (backoffError) {
    onBadBackoff(backoffError);
    return { next: 'retry', delay: defaultBackoff(attempt), failures: attempt };
  }
}

/** No message is given up for the failure of a whole batch. It first gets a run of its own. */
export function sharedOutcome(outcome: Outcome, failures: number): Outcome {
  return outcome.next === 'retry' ? outcome : { next: 'retry', delay: 0, failures };
}

function codeOf(error: unknown): string | undefined {
  try {
    return isOwnError(error) ? error.code : undefined;
  } catch {
    return undefined;
  }
}
