import { GROUP_STATES, type GroupState } from '../admin/group-state.js';
import type { StreamDetails } from '../admin/stream-stats.js';
import { hasVersions } from '../admin/summaries.js';
import type { Totals } from '../admin/triage.js';
import { count, duration, plural } from '../wire/format.js';
import { shortLabel } from './format.js';
import type { Cell, Style, Terminal } from './terminal.js';

const HEADINGS = [
  'NAME',
  'LENGTH',
  'GROUP',
  'LAG',
  'READY',
  'PENDING',
  'RETRYING',
  'SUSPENDED',
  'DEAD',
  'OLDEST',
  'LIVE',
  'STATE',
];

const STYLES: Readonly<Record<GroupState, Style>> = {
  stuck: 'red',
  tripped: 'red',
  failing: 'red',
  'no-consumer': 'red',
  'falling-behind': 'yellow',
  limited: 'yellow',
  paused: 'yellow',
  fine: 'green',
};

/** Says what is wrong with each group that is not fine, the worst first, and then gives the figures of all. */
export function showGroups(terminal: Terminal, streams: readonly StreamDetails[]): void {
  const troubled = streams
    .flatMap((stream) => stream.groups.map((group) => ({ stream, ...group })))
    .filter(({ state }) => state !== 'fine')
    .sort((a, b) => GROUP_STATES.indexOf(a.state) - GROUP_STATES.indexOf(b.state));
  const width = Math.max(...troubled.map(({ state }) => state.length)) + 2;
  for (const { stream, name, state, why, commonestError } of troubled) {
    const title = stream.kind === 'queue' ? name : `${stream.name} / ${name}`;
    terminal.line([STYLES[state], wordsFor(state).padEnd(width)], ['bold', title], `: ${why}`);
    if (commonestError)
      terminal.line(' '.repeat(width), ['dim', 'Commonest error: '], shortLabel(commonestError));
  }
  if (troubled.length > 0) terminal.line();
  terminal.table(HEADINGS, streams.flatMap(rowsOf));
  terminal.subtable(['NAME', 'GROUP', 'VERSION', 'MESSAGES'], streams.flatMap(versionRowsOf));
}

export function showTotals(terminal: Terminal, totals: Totals): void {
  const states = GROUP_STATES.filter((state) => totals.groups[state] > 0).map(
    (state) => `${count(totals.groups[state])} ${wordsFor(state)}`,
  );
  const figures = (['lag', 'pending', 'retrying', 'suspended'] as const).map(
    (name) => `${count(totals[name])} ${name}`,
  );
  terminal.line();
  terminal.line(
    ['bold', `In all, ${plural(totals.streams, 'stream')}: `],
    `${figures.join(', ')}, ${plural(totals.deadLetters, 'dead letter')}.`,
  );
  if (states.length > 0) terminal.line(['bold', 'Groups: '], `${states.join(', ')}.`);
}

function wordsFor(state: GroupState): string {
  return state.replace('-', ' ');
}

function versionRowsOf({ name, groups }: StreamDetails): Cell[][] {
  return groups
    .filter(hasVersions)
    .flatMap((group) =>
      Object.entries(group.versions).map(([version, count]): Cell[] => [
        ['bold', name],
        group.name,
        version,
        count,
      ]),
    );
}

function rowsOf({ name, kind, length, groups, deadLetters }: StreamDetails): Cell[][] {
  const dead = (count: number): Cell => (count > 0 ? ['red', count] : count);
  const rows = groups.map((group): Cell[] => [
    ['bold', name],
    length,
    kind === 'queue' ? '(queue)' : group.name,
    group.lag,
    group.ready,
    group.pending,
    group.retrying,
    group.suspended,
    dead(group.deadLetters),
    group.pending > 0 ? duration(group.oldestPendingAge) : '-',
    group.consumers,
    [STYLES[group.state], wordsFor(group.state)],
  ]);
  // A removed group's letters stay, and the rows must add up to the totals.
  const orphans = groups.reduce((rest, group) => rest - group.deadLetters, deadLetters);
  if (groups.length === 0 || orphans > 0)
    rows.push([
      ['bold', name],
      length,
      '-',
      '-',
      '-',
      '-',
      '-',
      '-',
      dead(orphans),
      '-',
      '-',
      'no group',
    ]);
  return rows;
}
