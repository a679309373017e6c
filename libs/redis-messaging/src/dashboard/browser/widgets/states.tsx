import type { VNode } from 'preact';
import type { GroupState } from '../../../admin/group-state.js';
import type { MessageState } from '../../../admin/message-state.js';
import type { GroupDetails } from '../../../admin/stream-stats.js';
import type { ShownOutcome } from '../../protocol.js';
import { Badge, type Tone } from './layout.js';

type Look = readonly [label: string, tone?: Tone];

/** The worst first. */
export const GROUP_LOOKS: Record<GroupState, Look> = {
  stuck: ['Stuck', 'bad'],
  tripped: ['Breaker open', 'bad'],
  failing: ['Failing', 'bad'],
  'no-consumer': ['No consumer', 'bad'],
  'falling-behind': ['Falling behind', 'warn'],
  limited: ['Limited', 'warn'],
  paused: ['Paused', 'warn'],
  fine: ['Fine', 'good'],
};

const MESSAGE_LOOKS: Record<MessageState, Look> = {
  unread: ['Not read yet'],
  waiting: ['Waits its turn'],
  released: ['Ready to start'],
  held: ['Running', 'good'],
  retrying: ['Retrying', 'warn'],
  suspended: ['Suspended'],
  'dead-letter': ['Dead letter', 'bad'],
  finished: ['Finished', 'good'],
};

export function worstFirst(groups: readonly GroupDetails[]): GroupDetails[] {
  const order = Object.keys(GROUP_LOOKS);
  return groups.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
}

export function GroupBadge({ state }: { readonly state: GroupState }): VNode {
  const [label, tone] = GROUP_LOOKS[state];
  return <Badge tone={tone}>{label}</Badge>;
}

/** Why a group is in its state. There is nothing to say of one that is fine and has no errors. */
export function reasonOf({ why, commonestError }: GroupDetails): VNode | undefined {
  if (!why && !commonestError) return undefined;
  return (
    <>
      {why}{' '}
      {commonestError && (
        <>
          Commonest error: <code>{commonestError}</code>
        </>
      )}
    </>
  );
}

export function OutcomeBadge({
  outcome,
}: {
  readonly outcome: Omit<ShownOutcome, 'group'>;
}): VNode {
  const [label, tone] = lookOf(outcome);
  return <Badge tone={tone}>{label}</Badge>;
}

/** A job's own id, if it has one. */
export function JobId({ id }: { readonly id: string | undefined }): VNode | null {
  return id === undefined ? null : <span class="job muted">job {id}</span>;
}

function lookOf({ state, isPostponed, job }: Omit<ShownOutcome, 'group'>): Look {
  if (state === 'retrying' && isPostponed) return ['Postponed'];
  // Only a job records how it ended.
  if (state === 'finished' && job?.state === 'cancelled') return ['Cancelled', 'warn'];
  if (state === 'finished' && job?.state === 'failed') return ['Failed', 'bad'];
  return MESSAGE_LOOKS[state];
}
