import type { VNode } from 'preact';
import type { GroupDetails, StreamDetails } from '../../../admin/stream-stats.js';
import { hasVersions, waitsInWords } from '../../../admin/summaries.js';
import { count } from '../../../wire/format.js';
import type { Pending } from '../../protocol.js';
import type { Group } from '../actions/groups.js';
import { retryNow } from '../actions/messages.js';
import { route } from '../route.js';
import { dueIn, timeOfId } from '../time.js';
import { useRead, whileEmpty } from '../use-read.js';
import { Filter, Pager, Refresh, Repair } from '../widgets/controls.js';
import { Card, Empty, Fact, Loaded } from '../widgets/layout.js';
import { Code, MessageRow } from '../widgets/message-row.js';
import { JobId } from '../widgets/states.js';
import { OneGroup } from './one-group.js';
import { AwaitedSignals, RunFacts, WaitingRepairs } from './outcome.js';

export function Suspended({ stream }: { readonly stream: StreamDetails }): VNode {
  return (
    <OneGroup stream={stream} size={({ suspended }) => suspended}>
      {(group, choice) => (
        <List
          target={{ stream: stream.name, group }}
          details={stream.groups.find(({ name }) => name === group)}
          choice={choice}
        />
      )}
    </OneGroup>
  );
}

interface ListProps {
  readonly target: Group;
  readonly details: GroupDetails | undefined;
  readonly choice: VNode;
}

function List({ target, details, choice }: ListProps): VNode {
  const { after, signal, version } = route();
  const query = { ...target, state: 'suspended', waitingFor: signal, version, after };
  const suspended = useRead('pending', query, whileEmpty);
  const isFiltered = Boolean(signal ?? version);
  const controls = (
    <>
      <Pager next={suspended.value?.next} pinned={target} />
      <Refresh of={suspended} />
      {!isFiltered && Boolean(details?.suspended) && (
        <Repair onPress={() => retryNow({ ...target, all: 'true', state: 'suspended' })}>
          Run all again…
        </Repair>
      )}
    </>
  );
  return (
    <Card title="Suspended" beside={choice} controls={controls}>
      <Filters target={target} details={details} />
      <Loaded from={suspended}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title={isFiltered ? 'No suspended message matches' : 'Nothing is suspended'}>
              A message shows here while it waits for a signal, a time or its children.
            </Empty>
          ) : (
            items.map((entry) => <Row key={entry.id} target={target} entry={entry} />)
          )
        }
      </Loaded>
    </Card>
  );
}

function Filters({ target, details }: Omit<ListProps, 'choice'>): VNode {
  const signals = useRead('signals', target, true).value?.items ?? [];
  const bySignal = signals.map(({ name, waits }) => [name, `${name} · ${count(waits)}`] as const);
  const byVersion = Object.keys(details?.versions ?? {}).map((each) => [each, `v${each}`] as const);
  return (
    <div class="toolbar">
      <Filter
        name="signal"
        label="Signal"
        choices={[[undefined, 'Any wait'], ...bySignal]}
        pinned={target}
      />
      {details && hasVersions(details) && (
        <Filter
          name="version"
          label="Version"
          choices={[[undefined, 'Any'], ...byVersion]}
          pinned={target}
        />
      )}
    </div>
  );
}

function Row({ target, entry }: { readonly target: Group; readonly entry: Pending }): VNode {
  const { messageId, payload, wakesAt, waitsFor = [] } = entry;
  const summary = (
    <>
      <span class="when">{timeOfId(messageId)}</span>
      <JobId id={entry.jobId} />
      <code class="clip">{payload.line}</code>
      <span class="clip muted">{waitsInWords(entry)}</span>
      <span class="due">{wakesAt !== undefined && dueIn(wakesAt)}</span>
    </>
  );
  return (
    <MessageRow summary={summary} page={{ ...target, message: messageId }}>
      <dl class="facts">
        <Fact label="Key">{entry.key}</Fact>
        <Fact label="Version">{entry.version}</Fact>
        <RunFacts outcome={{ state: 'suspended', wakesAt }} />
      </dl>
      <Code label="Payload" value={payload} />
      <AwaitedSignals stream={target.stream} signals={waitsFor} />
      <div class="controls">
        <WaitingRepairs target={{ ...target, id: messageId }} state="suspended" />
      </div>
    </MessageRow>
  );
}
