import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { GroupDetails, StreamDetails } from '../../../admin/stream-stats.js';
import { hasVersions } from '../../../admin/summaries.js';
import { count, duration } from '../../../wire/format.js';
import { move, pause, remove, resume } from '../actions/groups.js';
import { samplesOf } from '../history.js';
import { route } from '../route.js';
import { Chart } from '../widgets/chart.js';
import { Link, Repair } from '../widgets/controls.js';
import { Badge, Card, Fact, Table } from '../widgets/layout.js';
import { GroupBadge, reasonOf, worstFirst } from '../widgets/states.js';
import { NoGroups } from './one-group.js';

export function Groups({ stream }: { readonly stream: StreamDetails }): VNode {
  const { group: chosen } = route();
  // The group that a link named, and then trouble first. A card keeps its place as states change.
  const order = useMemo(
    () => [chosen, ...worstFirst(stream.groups).map(({ name }) => name)],
    [chosen, stream.groups.map(({ name }) => name).join()],
  );
  const groups = stream.groups.toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  return (
    <>
      {groups.map((group) => (
        <GroupCard key={group.name} stream={stream} group={group} />
      ))}
      {groups.length === 0 && <NoGroups />}
    </>
  );
}

interface GroupProps {
  readonly stream: StreamDetails;
  readonly group: GroupDetails;
}

function GroupCard({ stream, group }: GroupProps): VNode {
  const target = { stream: stream.name, group: group.name };
  const samples = samplesOf(stream.name, group.name);
  const linked = (value: number, tab: string): VNode | string =>
    value > 0 ? <Link to={{ ...target, tab }}>{count(value)}</Link> : '0';
  const reason = reasonOf(group);
  const controls = (
    <>
      {group.state === 'tripped' && (
        <Repair onPress={() => resume(target)} kind="primary">
          Resume
        </Repair>
      )}
      <Repair
        onPress={() => (group.isPaused ? resume : pause)(target)}
        kind={group.isPaused ? 'primary' : undefined}
      >
        {group.isPaused ? 'Resume' : 'Pause'}
      </Repair>
      {stream.kind === 'stream' && <Repair onPress={() => move(target)}>Move…</Repair>}
      {group.consumers === 0 && (
        <Repair onPress={() => remove(target)} kind="danger">
          Remove…
        </Repair>
      )}
    </>
  );
  return (
    <Card title={group.name} beside={<GroupBadge state={group.state} />} controls={controls}>
      {reason && <p class="note">{reason}</p>}
      <dl class="facts">
        <Fact label="Ready">{count(group.ready)}</Fact>
        <Fact label="Running">{count(group.running)}</Fact>
        <Fact label="Pending">{linked(group.pending, 'pending')}</Fact>
        <Fact label="Retrying">{linked(group.retrying, 'pending')}</Fact>
        <Fact label="Suspended">{linked(group.suspended, 'suspended')}</Fact>
        <Fact label="Oldest pending">
          {group.pending > 0 ? duration(group.oldestPendingAge) : '–'}
        </Fact>
        <Fact label="Dead letters" tone={group.deadLetters > 0 ? 'bad' : undefined}>
          {linked(group.deadLetters, 'letters')}
        </Fact>
        <Fact label="Versions">{hasVersions(group) && versionsOf(group)}</Fact>
        <Fact label="Lost to trimming" tone="bad">
          {group.lost > 0 && count(group.lost)}
        </Fact>
        <Fact label="Position">{group.position}</Fact>
      </dl>
      <div class="charts">
        <Chart samples={samples} series="rate" />
        <Chart samples={samples} series="lag" />
      </div>
      <Consumers group={group} />
    </Card>
  );
}

function versionsOf({ versions }: GroupDetails): string {
  const counts = Object.entries(versions);
  return counts.map(([version, messages]) => `v${version}: ${count(messages)}`).join(' · ');
}

function Consumers({ group: { consumerList } }: Pick<GroupProps, 'group'>): VNode {
  if (consumerList.length === 0) return <p class="note">No process consumes for this group.</p>;
  const rows = consumerList.map(({ name, isLive, pending, idle }) => ({
    key: name,
    cells: [
      <code>{name}</code>,
      isLive ? <Badge tone="good">Live</Badge> : <Badge tone="warn">Silent</Badge>,
      count(pending),
      `${duration(idle)} ago`,
    ],
  }));
  return (
    <Table kind="consumers" headings={['Consumer', 'State', 'Holds', 'Last heard']} rows={rows} />
  );
}
