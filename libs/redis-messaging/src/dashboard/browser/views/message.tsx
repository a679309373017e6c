import type { VNode } from 'preact';
import type { Message as Details, Progress } from '../../protocol.js';
import { cancelJob, replaceSignal } from '../actions/messages.js';
import { route } from '../route.js';
import { timeAndDistance, timeOfId } from '../time.js';
import { useRead } from '../use-read.js';
import { Link, Refresh, Repair } from '../widgets/controls.js';
import { Badge, Card, Empty, Fact, Loaded } from '../widgets/layout.js';
import { Code, EntryContents, Stack } from '../widgets/message-row.js';
import { OutcomeBadge } from '../widgets/states.js';
import { LetterRepairs } from './letter-repairs.js';
import { AwaitedSignals, RunFacts, WaitingRepairs } from './outcome.js';
import { Timeline } from './timeline.js';

interface MessageProps {
  readonly stream: string;
  readonly id: string;
}

/** One message, and what each group has made of it. It stays live until all are done with it. */
export function Message({ stream, id }: MessageProps): VNode {
  const reading = useRead('message', { stream, id }, isUnfinished);
  const { group: chosen } = route();
  // The group that a link named comes first.
  const groups = reading.value?.groups.toSorted(
    (a, b) => Number(b.group === chosen) - Number(a.group === chosen),
  );
  const isByOwnId = groups?.some(({ jobId }) => jobId === id);
  const trimmed = reading.value?.isInStream === false && <Badge>No longer in the stream</Badge>;
  return (
    <>
      <Card
        title={`${isByOwnId ? 'Job' : 'Message'} ${id}`}
        beside={trimmed}
        controls={<Refresh of={reading} />}
      >
        <Loaded from={reading}>
          {(message) =>
            message ? (
              <Contents message={message} />
            ) : (
              <Empty title="Redis has no trace of this message">
                It has finished and been trimmed, or this stream never had that id.
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {groups?.map((progress) => (
        <GroupCard key={progress.group} stream={stream} id={id} progress={progress} />
      ))}
    </>
  );
}

function isUnfinished(message: Details | null): boolean {
  return message !== null && !message.groups.every(hasEnded);
}

function hasEnded({ state }: Progress): boolean {
  return state === 'finished' || state === 'dead-letter';
}

function Contents({ message }: { readonly message: Details }): VNode {
  const { id, priority, expiresAt } = message;
  return (
    <div class="body">
      <EntryContents entry={message}>
        <Fact label="Entry">{id !== route().message && id}</Fact>
        <Fact label="Added">{timeOfId(id)}</Fact>
        <Fact label="Priority">{priority !== 'normal' && priority}</Fact>
        <Fact label="Expires">{expiresAt !== undefined && timeAndDistance(expiresAt)}</Fact>
      </EntryContents>
    </div>
  );
}

type GroupProps = MessageProps & { readonly progress: Progress };

function GroupCard({ stream, id, progress }: GroupProps): VNode {
  const { group, state, job, error, parent, steps, waitsFor, version } = progress;
  return (
    <Card
      title={group}
      beside={<OutcomeBadge outcome={progress} />}
      controls={<Repairs stream={stream} id={id} progress={progress} />}
    >
      <div class="body">
        <dl class="facts">
          <Fact label="Job">{job?.state}</Fact>
          <Fact label="Job id">{progress.jobId}</Fact>
          <Fact label="Not undone">{job?.standing?.join(', ')}</Fact>
          <Fact label="Version">{version}</Fact>
          <RunFacts outcome={progress} />
          <Fact label="Parent">
            {parent && (
              <Link to={{ stream: parent.stream, message: parent.id, group: parent.group }}>
                {parent.id} of {parent.stream}
              </Link>
            )}
          </Fact>
        </dl>
        {state === 'finished' && !job && (
          <p class="muted">
            The group is done with it. Redis doesn't record whether it was handled, skipped or
            discarded, or had expired.
          </p>
        )}
        <AwaitedSignals stream={stream} signals={waitsFor} />
        {steps.length > 0 && (
          <Timeline
            steps={steps}
            onReplace={state === 'dead-letter' ? (name) => replaceSignal(stream, name) : undefined}
          />
        )}
        <Code label="Progress" value={job?.progress} />
        <Code label="Result" value={job?.result} />
        {error && <Stack error={error} />}
      </div>
    </Card>
  );
}

function Repairs({ stream, id, progress }: GroupProps): VNode {
  const { group, state, job, letterId, reason, steps } = progress;
  if (letterId) {
    const letter = { stream, group, ids: [letterId] };
    const hasSteps = steps.some((step) => step.hasUndo && step.state !== 'undone');
    return (
      <LetterRepairs
        key={letterId}
        hasSteps={hasSteps}
        reason={reason}
        run={(action) => action(letter)}
      />
    );
  }
  return (
    <>
      <WaitingRepairs target={{ stream, group, id }} state={state} />
      {job && !hasEnded(progress) && (
        <Repair onPress={() => cancelJob({ stream, id })} kind="danger">
          Cancel the job…
        </Repair>
      )}
    </>
  );
}
