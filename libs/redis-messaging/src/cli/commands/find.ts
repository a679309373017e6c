import type { FindQuery } from '../../admin/queries.js';
import type { FoundMessage, SearchProgress } from '../../admin/search.js';
import { invalidOption } from '../../options/checks.js';
import { count, plural } from '../../wire/format.js';
import type { Command, Invocation } from '../command.js';
import { EXIT } from '../exit.js';
import { moment, shortError, valueLine } from '../format.js';
import { existingStream } from '../lookup.js';
import { failureOf, outcomeOf } from '../outcome.js';
import type { Terminal } from '../terminal.js';
import { parseBound } from '../times.js';

const KINDS: Readonly<Record<FoundMessage['kind'], string>> = {
  message: 'added',
  listed: "in the queue's list",
  scheduled: 'scheduled for',
  debounced: 'debounced until',
  repeat: 'repeats next at',
};

export const find: Command = {
  name: 'find',
  usage: '<stream> [term]',
  arity: [1, Infinity],
  summary: 'Find messages, and what each group made of them',
  details: [
    'The term is an id, a key, or text in the payload. A message must match the options too.',
    'It searches schedules, entries, unfinished messages and dead letters.',
    'Ctrl-C stops it, and shows what it has found.',
  ],
  examples: ['orders 8412', 'orders --key customer-7 --from "2h ago"', 'orders --to "in 1h"'],
  flags: ['id', 'key', 'text', 'from', 'to', 'limit', 'after'],
  flagHelp: {
    text: 'Look for the term only in payloads',
    from: 'Added or due at this time or later',
    to: 'Added or due at this time or earlier',
    limit: 'Stop at about this many. Default: 25',
    after: 'Go on where an earlier search stopped',
  },
  async run(invocation): Promise<number> {
    const {
      engine,
      terminal,
      words: [stream],
    } = invocation;
    const query = queryOf(invocation);
    await existingStream(engine, stream);
    const signal = terminal.interruption();
    const result = await engine.admin.find(stream, {
      ...query,
      signal,
      onProgress: (progress) => terminal.progress(`Searched ${shareOf(progress)}. Ctrl-C stops.`),
    });

    const { matches, next } = result;
    const interrupted = signal.aborted && next !== undefined;
    terminal.result({ ...result, interrupted }, () => {
      for (const match of matches) showMatch(terminal, match);
      const found = matches.length > 0 ? plural(matches.length, 'message') : 'nothing';
      terminal.line(
        `Found ${found} ${next ? `after searching ${shareOf(result)}` : `in "${stream}"`}.`,
      );
    });
    if (next)
      terminal.note(
        `${interrupted ? 'Interrupted' : 'There may be more'}. Go on with --after '${next}'`,
      );
    return interrupted ? EXIT.interrupted : EXIT.done;
  },
};

function queryOf({ flags, words: [, ...typed] }: Invocation): FindQuery {
  const { id, key, limit, after } = flags;
  const term = typed.length > 0 ? typed.join(' ') : undefined;
  if ((term ?? id ?? key ?? flags.from ?? flags.to) === undefined)
    throw invalidOption('Say what to find: a term, --id, --key, --from or --to.');
  if (flags.text && term === undefined) throw invalidOption('--text needs a term to look for.');
  const from = flags.from === undefined ? undefined : parseBound(flags.from, '--from');
  const to = flags.to === undefined ? undefined : parseBound(flags.to, '--to');
  if (from && to && parseInt(from) > parseInt(to))
    throw invalidOption('--from is later than --to, so nothing can match.');
  return { [flags.text ? 'text' : 'term']: term, id, key, from, to, limit, after };
}

function shareOf({ searched, total }: SearchProgress): string {
  return `${count(searched)} of about ${plural(total, 'message')}`;
}

function showMatch(terminal: Terminal, match: FoundMessage): void {
  const { id, kind, time, type, key, payload, groups } = match;
  terminal.line(
    ['cyan', id && `${id}  `],
    `${KINDS[kind]}${time ? ` ${moment(time)}` : ''}`,
    type === undefined ? '' : `  type=${type}`,
    key === undefined ? '' : `  key=${key}`,
  );
  terminal.line(`  ${valueLine(payload)}`);
  const width = Math.max(...groups.map(({ group }) => group.length));
  for (const outcome of groups) {
    const error = failureOf(outcome);
    terminal.line(
      `  ${outcome.group.padEnd(width)}  `,
      outcomeOf(outcome),
      error ? `  ${shortError(error)}` : '',
    );
  }
  terminal.line();
}
