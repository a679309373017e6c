import { fromEvent, take, takeUntil } from 'rxjs';
import type { StreamDetails } from '../../admin/stream-stats.js';
import { invalidOption, wholeNumber } from '../../options/checks.js';
import type { ReplayOptions } from '../../options/replay-options.js';
import { UnreadableEntryError } from '../../streams/read-entry.js';
import type { StreamEntry } from '../../wire/entry.js';
import { idAfter, timeOf } from '../../wire/ids.js';
import { isGlob } from '../../wire/keys.js';
import { preview } from '../../wire/preview.js';
import type { Command, Invocation, Services } from '../command.js';
import { existingStream, suggestionFor } from '../lookup.js';
import { END, parsePosition } from '../times.js';

const RECENT = 10;
const MAX_JOBS = 10_000;
const LONGEST_LINE = 2000;

export const tail: Command = {
  name: 'tail',
  usage: '<name>',
  arity: [1, 1],
  summary: 'Follow a stream, or with --channel a channel',
  details: [
    'It joins no group, and takes nothing from a handler.',
    'For a queue, it shows the newest waiting jobs, 10,000 at most, and exits.',
  ],
  examples: ['orders', 'orders --from "2h ago" --to now --json', '--channel "user:*:events"'],
  flags: ['channel', 'from', 'to', 'limit'],
  async run(invocation): Promise<void> {
    const {
      engine,
      flags,
      words: [name],
    } = invocation;
    const limit = flags.limit === undefined ? Infinity : wholeNumber(1)(flags.limit, '--limit');
    const source = flags.channel ? undefined : await engine.admin.describe(name);
    if (source?.kind === 'stream') return tailStream(invocation, source, limit);
    if ((flags.from ?? flags.to) !== undefined)
      throw invalidOption('Only a stream keeps history, so only a stream takes --from and --to.');
    return source ? showQueue(invocation, limit) : tailChannel(invocation, limit);
  },
};

function lineOf(payload: unknown): string {
  return preview(payload, LONGEST_LINE).text;
}

async function tailStream(
  { engine, flags, terminal }: Invocation,
  { name, lastId, exists }: StreamDetails,
  limit: number,
): Promise<void> {
  const end = flags.to === undefined ? undefined : parsePosition(flags.to, '--to');
  let from = parsePosition(flags.from ?? 'beginning', '--from');
  if (from === END) from = idAfter(lastId);
  else if (flags.from === undefined && (end ?? END) === END) {
    from =
      (await engine.admin.entries(name, { limit: Math.min(RECENT, limit) })).at(-1)?.id ?? from;
  }

  if (!exists) {
    // A stream may be about to get its first entry, but a range of one that isn't there is a typo.
    if (end) await existingStream(engine, name);
    const hint = await suggestionFor(engine, name);
    terminal.note([
      'yellow',
      `There is no stream "${name}" yet.${hint} For a channel, add --channel.`,
    ]);
  }

  const range = {
    from,
    to: end === END ? lastId : end,
    follow: !end,
    signal: terminal.interruption(),
  };
  if (exists && lastId === '0-0') terminal.note(`"${name}" has had no entries.`);
  if (range.follow) terminal.note(['dim', `Following "${name}". Ctrl-C stops.`]);
  let shown = 0;
  for await (const entry of everyEntry(engine, name, range)) {
    terminal.result(entry, () =>
      terminal.line(
        ['dim', `${timeOf(entry.id).toJSON() ?? '-'}  `],
        ['cyan', entry.id],
        entry.type === undefined ? '' : `  type=${entry.type}`,
        entry.key === undefined ? '  ' : `  key=${entry.key}  `,
        lineOf(entry.payload),
      ),
    );
    if (++shown === limit) return;
  }
}

/** A replay stops at an entry that it can't parse. That is the one to see, so it is shown unparsed. */
async function* everyEntry(
  { streams }: Services,
  name: string,
  range: ReplayOptions,
): AsyncGenerator<StreamEntry> {
  for (let { from } = range; ;) {
    try {
      return yield* streams.replay(name, { ...range, from });
    } catch (error) {
      if (!(error instanceof UnreadableEntryError)) throw error;
      from = idAfter(error.entry.id);
      yield error.entry;
    }
  }
}

async function showQueue(
  { engine, terminal, words: [name] }: Invocation,
  limit: number,
): Promise<void> {
  const jobs = await engine.admin.waitingJobs(name, {
    limit: limit === Infinity ? RECENT : Math.min(limit, MAX_JOBS),
  });
  for (const payload of jobs.reverse()) {
    terminal.result({ payload }, () => terminal.line(lineOf(payload)));
  }
  terminal.note([
    'dim',
    "A queue keeps no history, so it can't be followed. Only waiting jobs are shown.",
  ]);
}

async function tailChannel(
  { engine: { pubsub }, terminal, words: [name] }: Invocation,
  limit: number,
): Promise<void> {
  const options = {
    onSubscribed: () => terminal.note(['dim', `Listening to "${name}". Ctrl-C stops.`]),
  };
  const messages = isGlob(name)
    ? pubsub.observePattern(name, options)
    : pubsub.observe(name, options);
  pubsub.gaps$.subscribe(() => terminal.note(['yellow', 'Messages may have been missed.']));
  await messages
    .pipe(take(limit), takeUntil(fromEvent(terminal.interruption(), 'abort')))
    .forEach((message) =>
      terminal.result(message, () =>
        terminal.line(
          ['dim', `${new Date().toJSON()}  `],
          ['cyan', message.channel],
          `  ${lineOf(message.payload)}`,
        ),
      ),
    );
}
