import type { PendingEntry } from '../../admin/pending-entries.js';
import type { GroupDetails, StreamDetails } from '../../admin/stream-stats.js';
import { wholeNumber } from '../../options/checks.js';
import { explain } from '../../wire/failure.js';
import type { Command, Invocation } from '../command.js';
import { age, clipped } from '../format.js';
import { allStreams, existingStream } from '../lookup.js';
import type { Cell, Terminal } from '../terminal.js';

const HEADINGS = [
  'NAME',
  'LENGTH',
  'GROUP',
  'LAG',
  'PENDING',
  'RETRYING',
  'SUSPENDED',
  'DEAD',
  'OLDEST',
  'STATE',
];

export const status: Command = {
  name: 'status',
  usage: '[stream]',
  arity: [0, 1],
  summary: 'Show streams, queues, groups and channels',
  details: [
    'With a name, it shows that stream or queue, its consumers and its pending messages.',
    '--limit caps the channels, or the pending messages of each group. Default: 20.',
  ],
  examples: ['', 'orders --json'],
  flags: ['limit'],
  run(invocation): Promise<void> {
    const limit = wholeNumber(1, 9999)(invocation.flags.limit ?? 20, '--limit');
    return invocation.words.length > 0 ? showOne(invocation, limit) : showAll(invocation, limit);
  },
};

async function showAll({ engine, terminal }: Invocation, limit: number): Promise<void> {
  const streams = await allStreams(engine);
  const found = await engine.admin.channels({ limit: limit + 1 });
  const channels = found.slice(0, limit);
  terminal.result({ streams, channels }, () => {
    if (streams.length > 0) terminal.table(HEADINGS, streams.flatMap(rowsOf));
    else terminal.line('There are no streams or queues here. Check the URL and --prefix.');
    subtable(
      terminal,
      ['CHANNEL', 'SUBSCRIBERS'],
      channels.map(({ name, subscribers }) => [name, subscribers]),
    );
  });
  if (found.length > limit) terminal.note('There are more channels. Raise --limit to see them.');
}

async function showOne(
  { engine, terminal, words: [name] }: Invocation,
  limit: number,
): Promise<void> {
  const stream = await existingStream(engine, name);
  const pending: (PendingEntry & { group: string })[] = [];
  for (const { name: group } of stream.groups) {
    for (const entry of await engine.admin.pending(name, { group, limit }))
      pending.push({ ...entry, group });
  }
  terminal.result({ ...stream, pending }, () => {
    terminal.table(HEADINGS, rowsOf(stream));
    subtable(
      terminal,
      ['CONSUMER', 'GROUP', 'PENDING', 'SILENT FOR', 'STATE'],
      stream.groups.flatMap((group): Cell[][] =>
        group.consumerList.map((each) => [
          each.name,
          group.name,
          each.pending,
          age(each.idle),
          each.isLive ? ['green', 'live'] : ['red', 'gone'],
        ]),
      ),
    );
    subtable(
      terminal,
      ['PENDING', 'GROUP', 'STATE', 'FAILURES', 'LAST ERROR'],
      pending.map(({ messageId, group, state, retryAt, attempts, error }) => [
        messageId,
        group,
        retryAt ? `retry in ${age(retryAt.getTime() - Date.now())}` : state,
        attempts,
        error ? clipped(`${error.name}: ${explain(error)}`, 120) : '-',
      ]),
    );
  });
}

function rowsOf({ name, kind, length, groups, deadLetters }: StreamDetails): Cell[][] {
  const dead = (count: number): Cell => (count > 0 ? ['red', count] : count);
  if (groups.length === 0)
    return [[['bold', name], length, '-', '-', '-', '-', '-', dead(deadLetters), '-', 'no group']];
  return groups.map((group) => [
    ['bold', name],
    length,
    kind === 'queue' ? '(queue)' : group.name,
    group.lag,
    group.pending,
    group.retrying,
    group.suspended,
    dead(group.deadLetters),
    group.pending > 0 ? age(group.oldestPendingAge) : '-',
    stateOf(group),
  ]);
}

function stateOf({ isPaused, consumers }: GroupDetails): Cell {
  if (isPaused) return ['yellow', 'paused'];
  return consumers > 0 ? ['green', `${consumers} live`] : ['red', 'no consumer'];
}

function subtable(terminal: Terminal, headings: string[], rows: Cell[][]): void {
  if (rows.length === 0) return;
  terminal.line();
  terminal.table(headings, rows);
}
