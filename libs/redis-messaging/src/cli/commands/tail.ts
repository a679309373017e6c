import { findSource } from '../../admin/find-source.js';
import { Deferred } from '../../async/deferred.js';
import { channelContract } from '../../contracts/channel-contract.js';
import type { Source } from '../../contracts/source.js';
import type { Engine } from '../../engine.js';
import { isOwnError } from '../../errors.js';
import { invalidOption, wholeNumber } from '../../options/checks.js';
import type { ReplayOptions } from '../../options/replay-options.js';
import { ChannelMatcher } from '../../pubsub/channel-matcher.js';
import { Subscriptions } from '../../pubsub/subscriptions.js';
import { describeStream } from '../../store/stream-counts.js';
import { inspectEntry, type StreamEntry } from '../../wire/entry.js';
import type { RawEntry, Written } from '../../wire/fields.js';
import { idAfter, timeOf } from '../../wire/ids.js';
import { isGlob } from '../../wire/keys.js';
import { decodeMessage } from '../../wire/message.js';
import { preview } from '../../wire/preview.js';
import type { Command, Invocation } from '../command.js';
import { END, parsePlace } from '../times.js';

const RECENT = 10;
const LONGEST_LINE = 2000;

export const tail: Command = {
  name: 'tail',
  usage: '<name>',
  arity: [1, 1],
  summary: 'Follow a stream, or with --channel a channel',
  details: [
    'It joins no group, and takes nothing from a handler.',
    'For a queue, it shows the newest waiting jobs and exits.',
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
    const source = flags.channel ? undefined : await findSource(engine.runtime, name);
    if (source && !source.keys.list) return tailStream(invocation, source, limit);
    if ((flags.from ?? flags.to) !== undefined)
      throw invalidOption('Only a stream keeps history, so only a stream takes --from and --to.');
    return source
      ? showQueue(invocation, source.keys.list!, limit)
      : tailChannel(invocation, limit);
  },
};

function lineOf(payload: unknown): string {
  return preview(payload, LONGEST_LINE).text;
}

async function tailStream(
  { engine, flags, terminal }: Invocation,
  source: Source,
  limit: number,
): Promise<void> {
  const { name } = source.keys;
  const { lastId } = await describeStream(engine.runtime.redis, source.keys);
  const end = flags.to === undefined ? undefined : parsePlace(flags.to, '--to');
  let from = parsePlace(flags.from ?? 'beginning', '--from');
  if (from === END) from = idAfter(lastId);
  else if (flags.from === undefined && (end ?? END) === END) {
    from =
      (await engine.admin.entries(name, { limit: Math.min(RECENT, limit) })).at(-1)?.id ?? from;
  }

  const range = {
    from,
    to: end === END ? lastId : end,
    follow: !end,
    signal: terminal.interruption(),
  };
  if (lastId === '0-0')
    terminal.note(`"${name}" has had no entries. For a channel, add --channel.`);
  if (range.follow) terminal.note(['dim', `Following "${name}". Ctrl-C stops.`]);
  let shown = 0;
  for await (const entry of everyEntry(engine, source, range)) {
    terminal.result(entry, () =>
      terminal.line(
        ['dim', `${timeOf(entry.id).toJSON() ?? '-'}  `],
        ['cyan', entry.id],
        entry.key === undefined ? '  ' : `  key=${entry.key}  `,
        lineOf(entry.payload),
      ),
    );
    if (++shown === limit) return;
  }
}

/** A replay stops at an entry that it can't parse. That is the one to see, so it is shown unparsed. */
async function* everyEntry(
  { streams, runtime }: Engine,
  { keys, contract }: Source,
  range: ReplayOptions & { from: string },
): AsyncGenerator<StreamEntry> {
  for (let { from } = range; ;) {
    try {
      for await (const entry of streams.replay(keys.name, { ...range, from })) {
        from = idAfter(entry.id);
        yield entry;
      }
      return;
    } catch (error) {
      if (!isOwnError(error) || error.code !== 'UNREADABLE_ENTRY') throw error;
    }
    const [raw] = await runtime.redis.call<RawEntry[]>(keys.stream, 'xrange', [
      keys.stream,
      from,
      '+',
      'COUNT',
      1,
    ]);
    if (!raw) continue;
    const id = String(raw[0]);
    const {
      payload,
      key,
      headers = {},
    } = inspectEntry(raw[1], contract, runtime.settings.maxMessageBytes);
    from = idAfter(id);
    yield { id, payload, key, headers };
  }
}

async function showQueue(
  { engine, terminal }: Invocation,
  list: string,
  limit: number,
): Promise<void> {
  const last = (limit === Infinity ? RECENT : limit) - 1;
  const jobs = await engine.runtime.redis.call<Written[]>(list, 'lrange', [list, 0, last]);
  for (const payload of jobs.reverse().map(decodeMessage)) {
    terminal.result({ payload }, () => terminal.line(lineOf(payload)));
  }
  terminal.note([
    'dim',
    "A queue keeps no history, so it can't be followed. Only waiting jobs are shown.",
  ]);
}

/** It subscribes below `observe`, which doesn't tell when Redis has confirmed. */
async function tailChannel(
  { engine: { runtime }, terminal, words: [name] }: Invocation,
  limit: number,
): Promise<void> {
  const matcher = new ChannelMatcher(
    channelContract(name, 'The channel'),
    isGlob(name),
    runtime.settings.prefix,
  );
  const subscriptions = new Subscriptions(runtime);
  const ended = new Deferred();
  terminal.interruption().addEventListener('abort', () => ended.resolve());
  subscriptions.onGap(() => terminal.note(['yellow', 'Messages may have been missed.']));

  let shown = 0;
  const subscription = subscriptions.subscribe(matcher.kind, matcher.topic, (topic, bytes) => {
    if (shown === limit) return;
    const message = { channel: matcher.nameOf(topic), payload: decodeMessage(bytes) };
    terminal.result(message, () =>
      terminal.line(
        ['dim', `${new Date().toJSON()}  `],
        ['cyan', message.channel],
        `  ${lineOf(message.payload)}`,
      ),
    );
    if (++shown === limit) ended.resolve();
  });
  const listening = subscription.confirmed.then(() => {
    terminal.note(['dim', `Listening to "${name}". Ctrl-C stops.`]);
    return ended.promise;
  });
  await Promise.race([listening, ended.promise]);
}
