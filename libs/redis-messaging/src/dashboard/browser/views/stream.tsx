import type { VNode } from 'preact';
import type { StreamDetails } from '../../../admin/stream-stats.js';
import { count, plural } from '../../../wire/format.js';
import { sendSignal } from '../actions/messages.js';
import { useSampling } from '../history.js';
import { route } from '../route.js';
import type { Reading } from '../use-read.js';
import { Link, Repair } from '../widgets/controls.js';
import { Badge, Empty, Missing, Title } from '../widgets/layout.js';
import { DeadLetters } from './dead-letters.js';
import { Entries } from './entries.js';
import { Find } from './find.js';
import { Groups } from './groups.js';
import { Keys } from './keys.js';
import { Message } from './message.js';
import { Pending } from './pending.js';
import { Suspended } from './suspended.js';
import { Upcoming } from './upcoming.js';

const TABS = [
  { id: 'groups', label: 'Groups', View: Groups },
  { id: 'find', label: 'Find', View: Find },
  { id: 'letters', label: 'Dead letters', View: DeadLetters },
  { id: 'pending', label: 'Pending', View: Pending },
  { id: 'suspended', label: 'Suspended', View: Suspended },
  { id: 'keys', label: 'Keys', View: Keys },
  { id: 'upcoming', label: 'Upcoming', View: Upcoming },
  { id: 'entries', label: 'Entries', View: Entries },
] as const;

interface StreamProps {
  readonly name: string;
  readonly reading: Reading<StreamDetails>;
}

export function Stream({ name, reading: { value: stream, at, trouble } }: StreamProps): VNode {
  useSampling(stream ? [stream] : [], at);
  if (stream?.exists) return <Tabs stream={stream} />;
  return (
    <>
      <Title text={name} />
      {stream ? (
        <div class="card">
          <Empty title="There is no stream or queue with this name">
            Check the spelling, or look for it on the <Link to={{}}>overview</Link>.
          </Empty>
        </div>
      ) : (
        <Missing trouble={trouble} />
      )}
    </>
  );
}

function Tabs({ stream }: { readonly stream: StreamDetails }): VNode {
  const { name, kind, length } = stream;
  const { tab, group, message } = route();
  const current = TABS.find(({ id }) => id === tab) ?? TABS[0];
  return (
    <>
      <Title text={name}>
        <Badge>{kind}</Badge>
        <span class="muted end">{plural(length, 'message')}</span>
        <Repair onPress={() => sendSignal(name)}>Send a signal…</Repair>
      </Title>
      <nav class="tabs" aria-label="Views of the stream">
        {TABS.map(({ id, label }) => (
          <Link
            key={id}
            to={{ stream: name, tab: id, group }}
            isCurrent={!message && id === current.id}
          >
            {label}
            {tallyOf(id, stream)}
          </Link>
        ))}
      </nav>
      {message ? (
        <Message key={message} stream={name} id={message} />
      ) : (
        <current.View stream={stream} />
      )}
    </>
  );
}

function tallyOf(tab: string, { deadLetters, groups }: StreamDetails): VNode | false {
  if (tab === 'letters') return deadLetters > 0 && <Badge tone="bad">{count(deadLetters)}</Badge>;
  if (tab !== 'pending' && tab !== 'suspended') return false;
  const total = groups.reduce((sum, group) => sum + group[tab], 0);
  return total > 0 && <Badge>{count(total)}</Badge>;
}
