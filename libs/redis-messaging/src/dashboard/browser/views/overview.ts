import type { GroupDetails, StreamDetails } from '../../../admin/stream-stats.js';
import { sparkline } from '../chart.js';
import { type Child, h, patch } from '../dom.js';
import { count, duration, plural } from '../format.js';
import type { Monitor } from '../monitor.js';
import type { OutboxMonitor } from '../outbox-monitor.js';
import { route } from '../route.js';
import {
  badge,
  card,
  empty,
  groupState,
  link,
  pager,
  stat,
  table,
  title,
  type View,
} from '../widgets.js';
import { outboxCard } from './outbox-figures.js';

const HEADINGS = ['Group', 'State', 'Throughput', 'Lag', 'Pending', 'Oldest', 'Dead letters'];

export function overviewView(monitor: Monitor, outbox: OutboxMonitor | undefined): View {
  const element = h('div', 'stack');
  return {
    element,
    update: () => patch(element, ...content(monitor, outbox && outboxCard(outbox))),
  };
}

function content(monitor: Monitor, outbox: Child): Child[] {
  const { overview, trouble } = monitor;
  if (!overview)
    return [
      title('Overview'),
      outbox,
      h('p', 'empty', trouble ? 'No figures from Redis yet.' : 'Loading…'),
    ];
  const { items, next } = overview;
  if (items.length === 0) {
    const advice =
      'They appear with their first message or handler. If you expected some, check the prefix.';
    return [title('Overview'), outbox, h('div', 'card', empty('No streams or queues yet', advice))];
  }
  return [
    title('Overview', Boolean(next ?? route().from) && badge('Totals are for this page')),
    totals(monitor, items),
    outbox,
    ...items.map((stream) => streamCard(monitor, stream)),
    pager(overview, 'from'),
  ];
}

function totals(monitor: Monitor, streams: StreamDetails[]): HTMLElement {
  let [rate, lag, pending, letters] = [0, 0, 0, 0];
  for (const stream of streams) {
    letters += stream.deadLetters;
    for (const group of stream.groups) {
      rate += monitor.samples(stream.name, group.name).at(-1)?.rate ?? 0;
      lag += group.lag;
      pending += group.pending;
    }
  }
  return h(
    'dl',
    'tiles',
    stat('Throughput', `${count(rate)}/s`),
    stat('Lag', count(lag)),
    stat('Pending', count(pending)),
    stat('Dead letters', count(letters), letters > 0 ? 'bad' : ''),
  );
}

function streamCard(monitor: Monitor, { name, kind, length, groups }: StreamDetails): HTMLElement {
  const place = { stream: name, from: route().from };
  const row = (group: GroupDetails): Child[] => {
    const samples = monitor.samples(name, group.name);
    const to = (tab: string, label: Child): Node =>
      link({ ...place, tab, group: group.name }, false, label);
    return [
      link(place, false, group.name),
      groupState(group),
      sparkline(samples, 'rate'),
      sparkline(samples, 'lag'),
      group.pending > 0 ? to('pending', count(group.pending)) : '0',
      group.pending > 0 ? duration(group.oldestPendingAge) : '–',
      group.deadLetters > 0 ? to('letters', badge(count(group.deadLetters), 'bad')) : '0',
    ];
  };
  return card(
    [
      h('h2', '', link(place, false, name)),
      badge(kind),
      h('span', 'muted end', plural(length, 'message')),
    ],
    groups.length > 0
      ? table('groups', HEADINGS, groups.map(row))
      : empty('No groups', 'No handler reads this yet.'),
  );
}
