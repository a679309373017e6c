import type { VNode } from 'preact';
import type { StreamDetails } from '../../../admin/stream-stats.js';
import { count, plural } from '../format.js';
import { useSampling } from '../history.js';
import { route } from '../route.js';
import type { Reading } from '../use-read.js';
import { Link } from '../widgets/controls.js';
import { Badge, Missing, Title } from '../widgets/layout.js';
import { DeadLetters } from './dead-letters.js';
import { Entries } from './entries.js';
import { Groups } from './groups.js';
import { Pending } from './pending.js';

const TABS = [
  { id: 'groups', label: 'Groups', View: Groups },
  { id: 'letters', label: 'Dead letters', View: DeadLetters },
  { id: 'pending', label: 'Pending', View: Pending },
  { id: 'entries', label: 'Entries', View: Entries },
] as const;

interface StreamProps {
  readonly name: string;
  readonly reading: Reading<StreamDetails>;
}

export function Stream({ name, reading: { value, trouble } }: StreamProps): VNode {
  const stream = value?.name === name ? value : undefined;
  useSampling(stream, stream ? [stream] : []);
  if (!stream)
    return (
      <>
        <Title text={name} />
        <Missing trouble={trouble} />
      </>
    );
  const { tab, group } = route();
  const current = TABS.find(({ id }) => id === tab) ?? TABS[0];
  return (
    <>
      <Title text={name}>
        <Badge>{stream.kind}</Badge>
        <span class="muted end">{plural(stream.length, 'message')}</span>
      </Title>
      <nav class="tabs" aria-label="Views of the stream">
        {TABS.map(({ id, label }) => (
          <Link key={id} to={{ stream: name, tab: id, group }} isCurrent={id === current.id}>
            {label}
            <Tally tab={id} stream={stream} />
          </Link>
        ))}
      </nav>
      <current.View stream={stream} />
    </>
  );
}

function Tally({
  tab,
  stream,
}: {
  readonly tab: string;
  readonly stream: StreamDetails;
}): VNode | null {
  const { deadLetters, groups } = stream;
  if (tab === 'letters' && deadLetters > 0) return <Badge tone="bad">{count(deadLetters)}</Badge>;
  const pending = groups.reduce((sum, group) => sum + group.pending, 0);
  return tab === 'pending' && pending > 0 ? <Badge>{count(pending)}</Badge> : null;
}
