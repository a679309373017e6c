import type { ComponentChildren, VNode } from 'preact';
import type { GroupDetails, StreamDetails } from '../../../admin/stream-stats.js';
import { count, duration, plural } from '../../../wire/format.js';
import { samplesOf } from '../history.js';
import { Sparkline } from '../widgets/chart.js';
import { Link } from '../widgets/controls.js';
import { Badge, Card, Table } from '../widgets/layout.js';
import { GroupBadge, reasonOf, worstFirst } from '../widgets/states.js';

const HEADINGS = [
  'Group',
  'State',
  'Throughput',
  'Lag',
  'Ready',
  'Pending',
  'Oldest',
  'Suspended',
  'Dead letters',
];

/** One stream on the overview. */
export function StreamCard({ stream }: { readonly stream: StreamDetails }): VNode {
  const { name, kind, length, groups } = stream;
  const rows = worstFirst(groups).map((group) => ({
    key: group.name,
    cells: cellsOf(name, group),
    note: reasonOf(group),
  }));
  return (
    <Card
      title={<Link to={{ stream: name }}>{name}</Link>}
      beside={<Badge>{kind}</Badge>}
      controls={<span class="muted">{plural(length, 'message')}</span>}
    >
      {rows.length > 0 ? (
        <Table kind="groups" headings={HEADINGS} rows={rows} />
      ) : (
        <p class="note">No handler reads this yet.</p>
      )}
    </Card>
  );
}

function cellsOf(stream: string, group: GroupDetails): ComponentChildren[] {
  const { name, ready, pending, suspended, oldestPendingAge, deadLetters } = group;
  const place = { stream, group: name };
  const samples = samplesOf(stream, name);
  const letters = (
    <Link to={{ ...place, tab: 'letters' }}>
      <Badge tone="bad">{count(deadLetters)}</Badge>
    </Link>
  );
  const linked = (value: number, tab: string): VNode | string =>
    value > 0 ? <Link to={{ ...place, tab }}>{count(value)}</Link> : '0';
  return [
    <Link to={place}>{name}</Link>,
    <GroupBadge state={group.state} />,
    <Sparkline samples={samples} series="rate" />,
    <Sparkline samples={samples} series="lag" />,
    count(ready),
    linked(pending, 'pending'),
    pending > 0 ? duration(oldestPendingAge) : '–',
    linked(suspended, 'suspended'),
    deadLetters > 0 ? letters : '0',
  ];
}
