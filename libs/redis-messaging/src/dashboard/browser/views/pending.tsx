import type { VNode } from 'preact';
import type { StreamDetails } from '../../../admin/stream-stats.js';
import { duration, errorLine } from '../../../wire/format.js';
import type { Pending as PendingEntry } from '../../protocol.js';
import type { Group } from '../actions/groups.js';
import { retryNow, skip } from '../actions/messages.js';
import { route } from '../route.js';
import { dueIn, timeOfId } from '../time.js';
import { useRead, whileEmpty } from '../use-read.js';
import { Pager, Refresh, Repair } from '../widgets/controls.js';
import { Card, Empty, Fact, Loaded } from '../widgets/layout.js';
import { Code, MessageRow, Stack } from '../widgets/message-row.js';
import { JobId, OutcomeBadge } from '../widgets/states.js';
import { OneGroup } from './one-group.js';
import { RunFacts, WaitingRepairs } from './outcome.js';

export function Pending({ stream }: { readonly stream: StreamDetails }): VNode {
  return (
    <OneGroup stream={stream} size={({ pending }) => pending}>
      {(group, choice) => <List target={{ stream: stream.name, group }} choice={choice} />}
    </OneGroup>
  );
}

function List({ target, choice }: { readonly target: Group; readonly choice: VNode }): VNode {
  const pending = useRead('pending', { ...target, after: route().after }, whileEmpty);
  const controls = (
    <>
      <Pager next={pending.value?.next} pinned={target} />
      <Refresh of={pending} />
      <Repair onPress={() => retryNow({ ...target, all: 'true' })}>Retry all now…</Repair>
      <Repair onPress={() => skip({ ...target, all: 'true' })} kind="danger">
        Skip all that waits…
      </Repair>
    </>
  );
  return (
    <Card title="Pending" beside={choice} controls={controls}>
      <Loaded from={pending}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="Nothing is pending">
              A message shows here while it runs or waits for a retry.
            </Empty>
          ) : (
            items.map((entry) => <Row key={entry.id} target={target} entry={entry} />)
          )
        }
      </Loaded>
    </Card>
  );
}

function Row({ target, entry }: { readonly target: Group; readonly entry: PendingEntry }): VNode {
  const { messageId, state, payload, error, isPostponed, runningFor, retryAt } = entry;
  const summary = (
    <>
      <span class="when">{timeOfId(messageId)}</span>
      <JobId id={entry.jobId} />
      <code class="clip">{payload.line}</code>
      <span class="clip muted">{error && !isPostponed ? errorLine(error) : entry.consumer}</span>
      <span class="due">
        {runningFor !== undefined && `for ${duration(runningFor)}`}
        {retryAt !== undefined && dueIn(retryAt)}
      </span>
      <OutcomeBadge outcome={entry} />
    </>
  );
  return (
    <MessageRow summary={summary} page={{ ...target, message: messageId }}>
      <dl class="facts">
        <Fact label="Key">{entry.key}</Fact>
        <RunFacts outcome={entry} />
      </dl>
      <Code label="Payload" value={payload} />
      {error && <Stack error={error} />}
      <div class="controls">
        <WaitingRepairs target={{ ...target, id: messageId }} state={state} />
      </div>
    </MessageRow>
  );
}
