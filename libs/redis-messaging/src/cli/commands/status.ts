import type { ChannelStats } from '../../admin/channels.js';
import type { PendingEntry } from '../../admin/pending-entries.js';
import { isOwnError } from '../../errors.js';
import { invalidOption, wholeNumber } from '../../options/checks.js';
import type { OutboxStats } from '../../outbox-hooks.js';
import { duration, plural } from '../../wire/format.js';
import type { Command, Invocation } from '../command.js';
import { explain } from '../exit.js';
import { shortError } from '../format.js';
import { showGroups, showTotals } from '../group-table.js';
import { existingStream, triageAll } from '../lookup.js';
import { outcomeOf } from '../outcome.js';
import type { Cell } from '../terminal.js';
import { showOutbox } from './outbox.js';

export const status: Command = {
  name: 'status',
  usage: '[stream]',
  arity: [0, 1],
  summary: 'Show every group and its state, with trouble first',
  details: [
    'The totals cover every stream and queue, whatever --filter and --limit leave out.',
    'With a database, it shows the outbox too.',
    'With a name, it shows that stream or queue, its consumers and its pending messages.',
  ],
  examples: ['', '--filter failing', 'orders --json'],
  flags: ['filter', 'limit', 'postgres', 'schema'],
  flagHelp: {
    limit:
      'The most streams, channels, or pending messages of a group. Default: 20, but every stream in a pipe',
  },
  run(invocation): Promise<void> {
    const { flags, words } = invocation;
    const limit = wholeNumber(1, 9999)(flags.limit ?? 20, '--limit');
    if (words.length === 0) return showAll(invocation, limit);
    if (flags.filter !== undefined)
      throw invalidOption("Give a stream's name or --filter, not both.");
    return showOne(invocation, limit);
  },
};

/** Streams are still shown on a database whose channels need --channel-prefix. */
async function channelsOf(
  { engine, terminal }: Invocation,
  limit: number,
): Promise<ChannelStats[]> {
  try {
    return await engine.admin.channels({ limit });
  } catch (error) {
    if (!isOwnError(error) || error.code !== 'INVALID_OPTION') throw error;
    terminal.note(['dim', 'To see channels on this database, add --channel-prefix.']);
    return [];
  }
}

/** Streams are still shown while Postgres is down. */
async function outboxStatsOf({
  openOutbox,
  terminal,
}: Invocation): Promise<OutboxStats | undefined> {
  try {
    return await (await openOutbox())?.stats();
  } catch (error) {
    terminal.note(['yellow', `The outbox can't be read. ${explain(error).message}`]);
    return undefined;
  }
}

async function showAll(invocation: Invocation, limit: number): Promise<void> {
  const {
    engine,
    flags: { filter, limit: given },
    terminal,
  } = invocation;
  const { streams, totals } = await triageAll(engine, filter);
  const found = filter === undefined ? await channelsOf(invocation, limit + 1) : [];
  const channels = found.slice(0, limit);
  const outbox = await outboxStatsOf(invocation);
  // A script that searches the output must find every stream.
  const shown = given === undefined && !process.stdout.isTTY ? Infinity : limit;
  // A script gets every stream, in an order that doesn't change from run to run.
  const byName = streams.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  terminal.result({ streams: byName, channels, totals, outbox }, () => {
    if (streams.length > 0) showGroups(terminal, streams.slice(0, shown));
    else if (totals.streams > 0) terminal.line(`No stream, group or state matches "${filter}".`);
    else terminal.line('There are no streams or queues here. Check the URL and --prefix.');
    if (streams.length > shown)
      terminal.line(
        `… and ${plural(streams.length - shown, 'more stream')}. Raise --limit, or use --filter.`,
      );
    terminal.subtable(
      ['CHANNEL', 'SUBSCRIBERS'],
      channels.map(({ name, subscribers }) => [name, subscribers]),
    );
    if (totals.streams > 0) showTotals(terminal, totals);
    if (outbox) showOutbox(terminal, outbox);
  });
  if (found.length > limit) terminal.note('There are more channels. Raise --limit to see them.');
}

async function showOne(
  { engine, terminal, words: [name] }: Invocation,
  limit: number,
): Promise<void> {
  const stream = await existingStream(engine, name);
  const pending: (PendingEntry & { group: string })[] = [];
  let hasMore = false;
  for (const { name: group } of stream.groups) {
    const found = await engine.admin.pending(name, { group, limit: limit + 1 });
    pending.push(...found.slice(0, limit).map((entry) => ({ ...entry, group })));
    hasMore ||= found.length > limit;
  }
  terminal.result({ ...stream, pending }, () => {
    showGroups(terminal, [stream]);
    terminal.subtable(
      ['CONSUMER', 'GROUP', 'PENDING', 'SILENT FOR', 'STATE'],
      stream.groups.flatMap((group): Cell[][] =>
        group.consumerList.map((each) => [
          each.name,
          group.name,
          each.pending,
          duration(each.idle),
          each.isLive ? ['green', 'live'] : ['red', 'gone'],
        ]),
      ),
    );
    terminal.subtable(
      ['PENDING', 'GROUP', 'KEY', 'STATE', 'FAILURES', 'LAST ERROR'],
      pending.map((entry) => [
        entry.messageId,
        entry.group,
        entry.key ?? '-',
        outcomeOf(entry),
        entry.attempts,
        entry.error ? shortError(entry.error) : '-',
      ]),
    );
    if (stream.groups.some(({ suspended }) => suspended > 0))
      terminal.note(['dim', `"suspended ${name}" lists the suspended messages.`]);
  });
  if (hasMore) terminal.note('There are more pending messages. Raise --limit to see them.');
}
