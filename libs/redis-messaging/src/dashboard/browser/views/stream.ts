import type { StreamDetails } from '../../../admin/stream-stats.js';
import { type Child, h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import type { Monitor } from '../monitor.js';
import { route } from '../route.js';
import { badge, link, title, type View } from '../widgets.js';
import { deadLettersView } from './dead-letters.js';
import { entriesView } from './entries.js';
import { groupsView } from './groups.js';
import { pendingView } from './pending.js';

const TABS = [
  { id: 'groups', label: 'Groups', open: groupsView },
  { id: 'letters', label: 'Dead letters', open: deadLettersView },
  { id: 'pending', label: 'Pending', open: pendingView },
  { id: 'entries', label: 'Entries', open: entriesView },
] as const;

export function streamView(monitor: Monitor, stream: string): View {
  const { tab, from } = route();
  const current = TABS.find(({ id }) => id === tab) ?? TABS[0];
  const body = current.open(stream, monitor);
  const head = h('div', 'stack');
  const update = (): void => {
    const details = monitor.stream(stream);
    const tabs = TABS.map(({ id, label }) =>
      link({ stream, tab: id, from }, id === current.id, label, details && tally(id, details)),
    );
    patch(
      head,
      title(
        stream,
        details && badge(details.kind),
        details && h('span', 'muted end', plural(details.length, 'message')),
      ),
      h('nav', { class: 'tabs', 'aria-label': 'Views of the stream' }, ...tabs),
    );
    body.update?.();
  };
  return { element: h('div', 'stack', head, body.element), update };
}

function tally(tab: string, { deadLetters, groups }: StreamDetails): Child {
  if (tab === 'letters') return deadLetters > 0 && badge(count(deadLetters), 'bad');
  const pending = groups.reduce((sum, group) => sum + group.pending, 0);
  return tab === 'pending' && pending > 0 && badge(count(pending));
}
