import { clearTimeout } from 'node:timers';
import { Deferred } from '../async/deferred.js';
import type { Eventually } from '../async/eventually.js';
import { after } from '../async/timers.js';
import { validate } from '../contracts/schema.js';
import type { Source } from '../contracts/source.js';
import { invalidMessage, RedisMessagingError } from '../errors.js';
import { CANCELLATION, isFinalState, type JobSnapshot } from '../wire/job.js';
import { JobFailedError } from './job-errors.js';
import type { JobObserver } from './job-observer.js';

export const RESULT_TIMEOUT_MS = 30_000;

/** Gives what the contract's `result` schema makes of a result that was read back from JSON. */
export function checkResult(
  { contract }: Source,
  result: unknown,
  fault: (message: string) => Error,
): Eventually<unknown> {
  return validate(contract.result, result, fault, 'result');
}

/** Waits for the end of the job that `watch` follows, and turns it into a result or an error. */
export async function awaitResult(
  source: Source,
  timeout: number,
  late: () => string,
  watch: (observer: JobObserver) => () => void,
): Promise<unknown> {
  const ended = new Deferred<JobSnapshot>();
  const stop = watch({
    next: (snapshot) => {
      if (isFinalState(snapshot.status.state)) ended.resolve(snapshot);
    },
    error: ended.reject,
    complete: () => undefined,
  });
  const timer = after(timeout, () => ended.reject(new RedisMessagingError('TIMEOUT', late())));
  const snapshot = await ended.promise.finally(() => {
    clearTimeout(timer);
    stop();
  });
  return resultOf(source, snapshot);
}

/** The result of a job that has ended. Throws where it has none. */
export function resultOf(source: Source, snapshot: JobSnapshot): Eventually<unknown> {
  const { ownId: id = snapshot.id, reason, status } = snapshot;
  if (status.state === 'done') return checkResult(source, status.result, invalidMessage);
  if (status.state === 'failed')
    throw new JobFailedError(id, source.keys.name, reason!, status.error!);
  const why = status.error?.message.replace(CANCELLATION.message, '').trim();
  throw new RedisMessagingError(
    'JOB_CANCELLED',
    `The job ${id} of "${source.keys.name}" was cancelled.${why ? ` ${why}` : ''}`,
  );
}
