import { type Child, h } from '../dom.js';
import { count, duration } from '../format.js';
import type { OutboxMonitor } from '../outbox-monitor.js';
import { badge, card, link, stat } from '../widgets.js';

export function outboxBadge({ stats, trouble }: OutboxMonitor): Child {
  if (trouble) return badge('Unavailable', 'bad');
  return stats && stats.setAside > 0 && badge(count(stats.setAside), 'bad');
}

/** The outbox's part of the overview. */
export function outboxCard(outbox: OutboxMonitor): HTMLElement {
  return card(
    [h('h2', '', link({ view: 'outbox' }, false, 'Outbox'))],
    outboxFigures(outbox, 'facts'),
    outboxTrouble(outbox, 'note'),
  );
}

export function outboxFigures(
  { stats, trouble }: OutboxMonitor,
  kind: 'tiles' | 'facts',
): HTMLElement {
  const figure = (value: number | undefined): string => (value === undefined ? '–' : count(value));
  return h(
    'dl',
    `outbox ${kind}${trouble ? ' stale' : ''}`,
    stat('Backlog', figure(stats?.backlog)),
    stat('Oldest', stats?.backlog ? duration(stats.oldestAge) : '–'),
    stat('Set aside', figure(stats?.setAside), stats?.setAside ? 'bad' : ''),
    stat('Held behind them', figure(stats?.held)),
  );
}

export function outboxTrouble({ trouble }: OutboxMonitor, kind: 'note' | 'card'): Child {
  // The messages of pg have no full stop.
  const reason = trouble?.replace(/\.?$/, '.');
  return (
    reason &&
    h(
      'p',
      { class: kind === 'card' ? 'card note bad' : 'note bad', role: 'alert' },
      `The outbox can't be read. ${reason} Trying again…`,
    )
  );
}
