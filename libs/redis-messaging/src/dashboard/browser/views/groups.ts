import type { ConsumerStats, GroupDetails, StreamDetails } from '../../../admin/stream-stats.js';
import { ask, perform } from '../actions.js';
import { isReadOnly } from '../api.js';
import { chart } from '../chart.js';
import { type Child, h, patch } from '../dom.js';
import { count, duration, plural } from '../format.js';
import type { Monitor } from '../monitor.js';
import { badge, button, card, empty, groupState, stat, table, type View } from '../widgets.js';

type Target = { stream: string; group: string };

/** Stricter than the admin, to which "2026" or "2026-01" is an id that replays the whole stream. */
const POSITION = /^(beginning|new|\d{13}(-\d+)?|\d{4}-\d\d-\d\d[T ][\d:.]+ ?(Z|[+-]\d\d:?\d\d))$/i;
const POSITION_HELP =
  'Give a whole id, such as 1769850000000-0, or a time with its zone, such as 2026-01-31T09:00Z.';

export function groupsView(name: string, monitor: Monitor): View {
  const element = h('div', 'stack');
  const content = (stream: StreamDetails | undefined): Child[] => {
    if (!stream) return [h('p', 'empty', 'Loading…')];
    if (stream.groups.length === 0)
      return [
        h('div', 'card', empty('No groups', 'A group appears when its handler first boots.')),
      ];
    return stream.groups.map((group) => groupCard(monitor, stream, group));
  };
  return { element, update: () => patch(element, ...content(monitor.stream(name))) };
}

function groupCard(monitor: Monitor, stream: StreamDetails, group: GroupDetails): HTMLElement {
  const target = { stream: stream.name, group: group.name };
  const samples = monitor.samples(stream.name, group.name);
  const control = (label: string, run: (target: Target) => Promise<void>, kind?: string): Node =>
    button(label, () => run(target).then(() => monitor.poll()), kind);
  const controls = h(
    'div',
    'controls end',
    group.isPaused ? control('Resume', resume, 'primary') : control('Pause', pause),
    stream.kind === 'stream' && control('Move…', move),
    control('Remove…', remove, 'danger'),
  );
  const element = card(
    [h('h2', '', group.name), groupState(group), !isReadOnly && controls],
    h(
      'dl',
      'facts',
      stat('Pending', count(group.pending)),
      stat('Retrying', count(group.retrying)),
      stat('Suspended', count(group.suspended)),
      stat('Oldest pending', group.pending > 0 ? duration(group.oldestPendingAge) : '–'),
      stat('Dead letters', count(group.deadLetters), group.deadLetters > 0 ? 'bad' : ''),
      stat('Position', group.position),
    ),
    h('div', 'charts', chart(samples, 'rate'), chart(samples, 'lag')),
    group.consumerList.length > 0
      ? table(
          'consumers',
          ['Consumer', 'State', 'Holds', 'Last heard'],
          group.consumerList.map(consumerRow),
        )
      : h('p', 'note', 'No process consumes for this group.'),
  );
  element.dataset.key = group.name;
  return element;
}

function consumerRow({ name, isLive, pending, idle }: ConsumerStats): Child[] {
  const state = isLive ? badge('Live', 'good') : badge('Silent', 'warn');
  return [h('code', '', name), state, count(pending), `${duration(idle)} ago`];
}

function pause(target: Target): Promise<void> {
  return perform('Pause', 'pause', target, () => `Paused "${target.group}" in every process.`);
}

function resume(target: Target): Promise<void> {
  return perform('Resume', 'resume', target, () => `Resumed "${target.group}".`);
}

async function move(target: Target): Promise<void> {
  const input = h('input', {
    required: true,
    placeholder: '2026-01-31T09:00Z',
    spellcheck: 'false',
  });
  input.oninput = () =>
    input.setCustomValidity(POSITION.test(input.value.trim()) ? '' : POSITION_HELP);
  const field = h('label', '', 'An entry id, a time with its zone, "beginning" or "new"', input);
  const question = `"${target.group}" will go on from there. If that skips messages or runs them again, you will be told how many first.`;
  if (!(await ask('Move group', question, 'primary', field))) return;
  await perform('Move', 'seek', { ...target, to: input.value }, ({ replayed, skipped }) =>
    [
      'Moved.',
      skipped > 0 && `${plural(skipped, 'message')} skipped.`,
      (replayed > 0 || skipped === 0) && `${plural(replayed, 'message')} will run again.`,
    ]
      .filter(Boolean)
      .join(' '),
  );
}

async function remove(target: Target): Promise<void> {
  if (
    !(await ask(
      'Remove group',
      `"${target.group}" will lose its place in "${target.stream}".`,
      'destroy',
    ))
  )
    return;
  await perform('Drop messages', 'remove', target, () => `Removed "${target.group}".`);
}
