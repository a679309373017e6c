import { RedisMessagingError } from '../errors.js';
import type { Failure } from '../wire/failure.js';
import type { JobFailureReason } from '../wire/job.js';

/** A job that ended without a result. */
export class JobFailedError extends RedisMessagingError {
  override readonly name: string = 'JobFailedError';

  constructor(
    /** The job's id, unless it is a child that was cancelled before it was submitted. */
    readonly id: string | undefined,
    stream: string,
    readonly reason: JobFailureReason,
    /** The handler's error, or what else ended the job. */
    readonly error: Failure,
    /** A child's failure is stored, so no retry of its parent could change it. */
    readonly isChild: boolean = false,
    /** The child was cancelled or threw `UnrecoverableError`, so a parent that lets this through is undone. */
    readonly isDecided: boolean = false,
  ) {
    const job = id === undefined ? 'A job' : `The job ${id}`;
    super('JOB_FAILED', `${job} of "${stream}" failed (${reason}): ${error.message}`);
  }
}

export function unknownJob(id: string, stream: string): RedisMessagingError {
  return new RedisMessagingError(
    'NOT_FOUND',
    `"${stream}" has no job ${id}. Its "keepFor" may have passed, or it was sent with add() and not submit().`,
  );
}

export function shutDown(): RedisMessagingError {
  return new RedisMessagingError('SHUTDOWN', 'The app shut down before the job had ended.');
}
