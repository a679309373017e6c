import type { GroupOutcome } from '../admin/outcomes.js';
import type { Failure } from '../wire/failure.js';
import { duration, plural } from '../wire/format.js';
import { moment } from './format.js';
import type { Style } from './terminal.js';

type MessageOutcome = Omit<GroupOutcome, 'group'>;

/** What a group has made of a message, in a few words. */
export function outcomeOf(outcome: MessageOutcome): readonly [Style, string] {
  const { state, consumer, runningFor, retryAt, isPostponed, wakesAt, attempts = 0 } = outcome;
  switch (state) {
    case 'unread':
      return ['cyan', 'not read yet'];
    case 'released':
      return ['cyan', 'waits for a consumer'];
    case 'waiting':
      return ['cyan', 'waits for its key or its turn'];
    case 'held':
      return [
        'cyan',
        `${runningFor === undefined ? 'held by' : `running for ${duration(runningFor)} in`} ${consumer}`,
      ];
    case 'retrying': {
      const time = retryAt ? moment(retryAt) : 'its next run';
      return isPostponed ? ['cyan', `postponed until ${time}`] : ['yellow', `retry at ${time}`];
    }
    case 'suspended':
      return ['cyan', wakesAt ? `suspended until ${moment(wakesAt)}` : 'suspended'];
    case 'dead-letter':
      return [
        'red',
        `dead letter ${outcome.letterId}: ${outcome.reason}, after ${plural(attempts, 'run')}`,
      ];
    case 'finished':
      return endOf(outcome);
  }
}

/** Why its last run failed. A cancel is stored as an error, and is none. */
export function failureOf({ error, job }: MessageOutcome): Failure | undefined {
  return error ?? (job?.state === 'cancelled' ? undefined : job?.error);
}

/** Only a job records how it ended. Any other message may have been skipped, so it is not green. */
function endOf({ job, reason }: MessageOutcome): readonly [Style, string] {
  if (!job) return ['bold', 'finished'];
  if (job.state === 'done') return ['green', 'job done'];
  return ['yellow', `job ${job.state}${reason && reason !== job.state ? `: ${reason}` : ''}`];
}
