import type { FindQuery } from '../../admin/queries.js';
import type { FoundMessage, SearchProgress } from '../../admin/search.js';
import { ownCodeOf } from '../../errors.js';
import { invalidOption } from '../../options/checks.js';
import { count, plural } from '../../wire/format.js';
import type { Command, Invocation, Services } from '../command.js';
import { EXIT } from '../exit.js';
import { moment, shortError, valueLine } from '../format.js';
import { existingStream, suggestionFor } from '../lookup.js';
import { failureOf, outcomeOf } from '../outcome.js';
import type { Terminal } from '../terminal.js';
import { parseBound } from '../times.js';

interface Subject {
  readonly stream?: string | undefined;
  readonly term?: string | undefined;
}

const KINDS: Readonly<Record<FoundMessage['kind'], string>> = {
  message: 'added',
  listed: "in the queue's list",
  scheduled: 'scheduled for',
  debounced: 'debounced until',
  repeat: 'repeats next at',
};

export const find: Command = {
  name: 'find',
  usage: '[stream] [term]',
  arity: [0, Infinity],
  summary: 'Find messages, and what each group made of them',
  details: [
    'The term is an id, a key, or text in the payload. A message must match the options too.',
    'A term by itself is looked for in every stream. Put quotes around one that has spaces.',
    'It searches schedules, entries, unfinished messages and dead letters.',
    'Ctrl-C stops it, and shows what it has found.',
  ],
  examples: [
    '8412',
    'orders 8412',
    'orders --key customer-7 --from "2h ago"',
    'orders --to "in 1h"',
  ],
  flags: ['id', 'key', 'text', 'from', 'to', 'limit', 'after'],
  flagHelp: {
    text: 'Look for the term only in payloads',
    from: 'Added or due at this time or later',
    to: 'Added or due at this time or earlier',
    limit: 'Stop at about this many. Default: 25',
    after: 'Go on where an earlier search stopped',
  },
  async run(invocation): Promise<number> {
    const { engine, terminal } = invocation;
    const { stream, term } = await subjectOf(invocation);
    const criteria = queryOf(invocation, term);
    if (stream !== undefined) await existingStream(engine, stream);
    const signal = terminal.interruption();
    const query: FindQuery = {
      ...criteria,
      signal,
      onProgress: (progress) => terminal.progress(`Searched ${shareOf(progress)}. Ctrl-C stops.`),
    };
    const result = await (stream === undefined
      ? engine.admin.findInAll(query)
      : engine.admin.find(stream, query));

    const { matches, next } = result;
    const interrupted = signal.aborted && next !== undefined;
    terminal.result({ ...result, interrupted }, () => {
      for (const match of matches) showMatch(terminal, match);
      const found = matches.length > 0 ? plural(matches.length, 'message') : 'nothing';
      const place = stream ? `in "${stream}"` : 'in all streams';
      terminal.line(`Found ${found} ${next ? `after searching ${shareOf(result)}` : place}.`);
    });
    if (next)
      terminal.note(
        `${interrupted ? 'Interrupted' : 'There may be more'}. Go on with --after '${next}'`,
      );
    return interrupted ? EXIT.interrupted : EXIT.done;
  },
};

/** The first word is the stream. A lone word is the term instead, if it doesn't name a stream. */
async function subjectOf({ engine, flags, words }: Invocation): Promise<Subject> {
  const [first, ...rest] = words;
  if (words.length !== 1) return { stream: first, term: rest.join(' ') || undefined };
  if (flags.text) return { term: first };
  // Beside these options, a word that is close to a stream's name is taken for a typing error.
  const isNarrowed = (flags.id ?? flags.key ?? flags.from ?? flags.to) !== undefined;
  const meansStream =
    (await isStream(engine, first)) || (isNarrowed && (await suggestionFor(engine, first)) !== '');
  return meansStream ? { stream: first } : { term: first };
}

/** A term may be no valid name at all. */
async function isStream({ admin }: Services, word: string): Promise<boolean> {
  try {
    return (await admin.describe(word)).exists;
  } catch (error) {
    if (ownCodeOf(error) === 'INVALID_OPTION') return false;
    throw error;
  }
}

function queryOf({ flags }: Invocation, term: string | undefined): FindQuery {
  const { id, key, limit, after } = flags;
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

function showMatch(terminal: Terminal, match: FoundMessage & { readonly stream?: string }): void {
  const { stream, id, kind, time, type, key, payload, groups } = match;
  terminal.line(
    ['bold', stream ? `${stream}  ` : ''],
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
      outcome.jobId === undefined ? '' : `  job=${outcome.jobId}`,
      error ? `  ${shortError(error)}` : '',
    );
  }
  terminal.line();
}
