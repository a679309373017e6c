import type { GroupDetails, StreamDetails } from '../admin/stream-stats.js';
import { counted } from './format.js';

/** Something about a stream that would stall messages, or fill Redis. */
export interface StreamProblem {
  readonly check: 'consumers' | 'paused' | 'retention';
  readonly problem: string;
  readonly fix: string;
}

export function examineStream(stream: StreamDetails, maxLength: number): StreamProblem[] {
  return [
    ...stream.groups.flatMap((group) => checkGroup(stream, group)),
    ...checkRetention(stream, maxLength),
  ];
}

function checkGroup({ name, kind }: StreamDetails, group: GroupDetails): StreamProblem[] {
  const subject =
    kind === 'queue' ? `The queue "${name}"` : `The group "${group.name}" of "${name}"`;
  const backlog = counted(group.lag + group.pending, 'unfinished message');
  if (group.isPaused) {
    return [
      {
        check: 'paused',
        problem: `${subject} is paused, with ${backlog}.`,
        fix: 'Run "resume" on it.',
      },
    ];
  }
  if (group.consumers > 0) return [];
  return [
    {
      check: 'consumers',
      problem: `${subject} has no live consumer, and ${backlog}.`,
      fix: 'Start a process that runs its handler, and check its "consume" option. If the group is retired, remove it with RedisMessagingAdmin.removeGroup, since it holds back retention.',
    },
  ];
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
      problem: `"${name}" holds ${counted(length, 'message')} and has never been trimmed, so it may grow until Redis is full.`,
      fix: 'Give it a "maxAge" or "maxLength" in the module\'s "retention" option. If it has one that is yet to be reached, raise --max-length.',
    },
  ];
}
