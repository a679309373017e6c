import type { VNode } from 'preact';
import type { StreamDetails } from '../../admin/stream-stats.js';
import type { OutboxStats } from '../../outbox-hooks.js';
import { count } from '../../wire/format.js';
import { hasOutbox, isReadOnly, SIGNED_OUT } from './api.js';
import { route } from './route.js';
import { switchTheme } from './theme.js';
import type { Reading } from './use-read.js';
import { Button, Link } from './widgets/controls.js';
import { Badge } from './widgets/layout.js';
import { GROUP_LOOKS, worstFirst } from './widgets/states.js';

const VIEWS = { find: 'Find anywhere', upcoming: 'All upcoming', channels: 'Channels' } as const;

interface SidebarProps {
  readonly streams: readonly StreamDetails[] | undefined;
  readonly trouble: string | undefined;
  readonly outbox: Reading<OutboxStats>;
}

export function Sidebar({ streams, trouble, outbox }: SidebarProps): VNode {
  const { stream, view } = route();
  // Unlike the overview's cards, a link here keeps its place when a state changes.
  const byName = streams?.toSorted((a, b) => a.name.localeCompare(b.name)) ?? [];
  const connection = streams ? <Badge tone="good">Live</Badge> : <Badge>Connecting</Badge>;
  return (
    <aside>
      <div class="brand">
        <img src="?asset=icon.svg" alt="" />
        Redis Messaging
      </div>
      <nav aria-label="Main">
        <Link to={{}} isCurrent={!stream && !view}>
          Overview
        </Link>
        {Object.entries(VIEWS).map(([id, label]) => (
          <Link key={id} to={{ view: id }} isCurrent={view === id}>
            {label}
          </Link>
        ))}
        {hasOutbox && (
          <Link to={{ view: 'outbox' }} isCurrent={view === 'outbox'}>
            Outbox
            {outbox.trouble ? <Badge tone="bad">Unavailable</Badge> : alarm(outbox.value?.setAside)}
          </Link>
        )}
        {byName.length > 0 && <p>Streams and queues</p>}
        {byName.map(({ name, groups, deadLetters }) => (
          <Link key={name} to={{ stream: name }} isCurrent={name === stream}>
            <span class="clip">{name}</span>
            <Dot groups={groups} />
            {alarm(deadLetters)}
          </Link>
        ))}
      </nav>
      <footer>
        <div class="status">
          {trouble ? (
            <Badge tone="bad">{trouble === SIGNED_OUT ? 'Signed out' : 'Disconnected'}</Badge>
          ) : (
            connection
          )}
          {isReadOnly && <Badge>Read-only</Badge>}
        </div>
        <Button onPress={switchTheme}>Switch theme</Button>
      </footer>
    </aside>
  );
}

function Dot({ groups }: Pick<StreamDetails, 'groups'>): VNode | null {
  const [label, tone] = GROUP_LOOKS[worstFirst(groups)[0]?.state ?? 'fine'];
  return tone === 'good' ? null : (
    <span class={`dot ${tone}`} role="img" aria-label={label} title={label} />
  );
}

function alarm(value: number = 0): VNode | false {
  return value > 0 && <Badge tone="bad">{count(value)}</Badge>;
}
