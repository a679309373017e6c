import type { GroupDetails, StreamDetails } from '../admin/stream-stats.js';
import { plural } from '../wire/format.js';
import { shortLabel } from './format.js';

/** Something about a stream that would stall messages, or fill Redis. */
export interface StreamProblem {
  readonly check:
    'stuck' | 'tripped' | 'failing' | 'consumers' | 'falling-behind' | 'paused' | 'retention';
  readonly problem: string;
  readonly fix: string;
}

const TROUBLES = {
  stuck: {
    check: 'stuck',
    verdict: ' is stuck.',
    fix: 'Run "status" on the stream to see which run hangs, and restart its process. For a key that waits for its dead letter, run "dlq redrive" or "dlq discard".',
  },
  tripped: {
    check: 'tripped',
    verdict: ' is tripped.',
    fix: 'Fix the cause. It goes on by itself after a trial run succeeds, or at once after "resume".',
  },
  failing: {
    check: 'failing',
    verdict: ' is failing.',
    fix: 'Run "pause" on it, so that its messages keep their retries. Fix the cause, then "resume" and "retry --all".',
  },
  'no-consumer': {
    check: 'consumers',
    verdict: ' has no consumer.',
    fix: 'Start a process that runs its handler, and check its "consume" option. If the group is retired, run "remove-group", since it holds back retention.',
  },
  'falling-behind': {
    check: 'falling-behind',
    verdict: ' is falling behind.',
    fix: 'Raise its "concurrency", or add workers. "keys" shows whose messages wait.',
  },
  // Its reason starts with "It is paused".
  paused: { check: 'paused', verdict: ':', fix: 'Run "resume" on it.' },
} as const;

export function examineStream(stream: StreamDetails, maxLength: number): StreamProblem[] {
  return [
    ...stream.groups.flatMap((group) => checkGroup(stream, group)),
    ...checkRetention(stream, maxLength),
  ];
}

/** A limit is the app's own choice, so it is worth a note and is no problem. */
export function notesOn(stream: StreamDetails): string[] {
  return stream.groups
    .filter(({ state }) => state === 'limited')
    .map((group) => `${subjectOf(stream, group)} is limited. ${group.why}`);
}

function checkGroup(stream: StreamDetails, group: GroupDetails): StreamProblem[] {
  const { state, why, commonestError } = group;
  if (state === 'fine' || state === 'limited') return [];
  const { check, verdict, fix } = TROUBLES[state];
  const error = commonestError ? ` Its commonest error: ${shortLabel(commonestError)}` : '';
  return [{ check, problem: `${subjectOf(stream, group)}${verdict} ${why}${error}`, fix }];
}

function subjectOf({ name, kind }: StreamDetails, group: GroupDetails): string {
  return kind === 'queue' ? `The queue "${name}"` : `The group "${group.name}" of "${name}"`;
}

/** Retention is the app's option, which Redis doesn't know. What shows is that nothing was ever removed. */
function checkRetention(
  { name, kind, length, added }: StreamDetails,
  maxLength: number,
): StreamProblem[] {
  if (kind === 'queue' || length <= maxLength || added > length) return [];
  return [
    {
      check: 'retention',
      problem: `"${name}" holds ${plural(length, 'message')} and has never been trimmed, so it may grow until Redis is full.`,
      fix: 'Give it a "maxAge" or "maxLength" in the module\'s "retention" option. If it has one that is yet to be reached, raise --max-length.',
    },
  ];
}
