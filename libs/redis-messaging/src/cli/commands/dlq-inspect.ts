import { wholeNumber } from '../../options/checks.js';
import { explain } from '../../wire/failure.js';
import type { DeadLetter } from '../../wire/presented-letter.js';
import { preview } from '../../wire/preview.js';
import type { Command, Invocation } from '../command.js';
import { ago, clipped } from '../format.js';
import { filterOf, namedLetters } from '../letters.js';
import type { Cell, Terminal } from '../terminal.js';

const NONE = 'There are no dead letters.';
const LONGEST_PAYLOAD = 20_000;

export const dlqList: Command = {
  name: 'dlq list',
  usage: '<stream>',
  arity: [1, 1],
  summary: 'List dead letters, oldest first',
  details: ['A page holds 50, unless --limit is set.'],
  examples: ['orders', 'orders --group fulfillment --limit 1000 --json'],
  flags: ['group', 'cause', 'limit', 'after'],
  async run(invocation): Promise<void> {
    const {
      engine,
      flags: { after },
      terminal,
      words: [stream],
    } = invocation;
    const limit = limitOf(invocation);
    const found = await engine.admin.deadLetters(stream, {
      ...(await filterOf(invocation)),
      after,
      limit: limit + 1,
    });
    const letters = found.slice(0, limit);
    terminal.result(letters, () =>
      showTable(
        terminal,
        ['ID', 'GROUP', 'FAILED', 'REASON', 'RUNS', 'ERROR'],
        letters.map((each) => [
          ['cyan', each.id],
          each.group,
          ago(each.failedAt),
          each.reason,
          each.attempts,
          errorOf(each),
        ]),
      ),
    );
    if (found.length > limit)
      terminal.note(`There are more. Go on with --after ${letters.at(-1)!.id}`);
  },
};

export const dlqCauses: Command = {
  name: 'dlq causes',
  usage: '<stream>',
  arity: [1, 1],
  summary: 'Count dead letters by error',
  details: ['The other dlq commands take an id from here as --cause.'],
  examples: ['orders'],
  flags: ['group', 'limit'],
  async run(invocation): Promise<void> {
    const {
      engine,
      terminal,
      words: [stream],
    } = invocation;
    const { group } = await filterOf(invocation);
    const causes = await engine.admin.deadLetterCauses(stream, {
      group,
      limit: limitOf(invocation),
    });
    terminal.result(causes, () =>
      showTable(
        terminal,
        ['CAUSE', 'GROUP', 'COUNT', 'LAST', 'ERROR'],
        causes.map((each) => [
          ['cyan', each.id],
          each.group,
          each.count,
          ago(each.lastFailedAt),
          shortLabel(each.label),
        ]),
      ),
    );
  },
};

export const dlqShow: Command = {
  name: 'dlq show',
  usage: '<stream> [ids]',
  arity: [1, Infinity],
  summary: 'Show dead letters with payload and stack',
  details: ['With no ids, it shows the oldest. A very long payload is whole only with --json.'],
  examples: ['orders 1767225600000-0'],
  flags: ['group', 'cause'],
  async run(invocation): Promise<void> {
    const {
      engine,
      terminal,
      words: [stream, ...ids],
    } = invocation;
    const filter = await filterOf(invocation);
    const letters =
      ids.length > 0
        ? await namedLetters(invocation, filter)
        : await engine.admin.deadLetters(stream, { ...filter, limit: 1 });
    terminal.result(letters, () => {
      if (letters.length === 0) terminal.line(NONE);
      for (const letter of letters) showLetter(terminal, letter);
    });
  },
};

function limitOf({ flags }: Invocation): number {
  return wholeNumber(1, 9999)(flags.limit ?? 50, '--limit');
}

function errorOf({ error }: DeadLetter): string {
  return clipped(`${error.name}: ${explain(error)}`, 120);
}

/** Keeps both ends, since long errors tend to differ at the end. */
function shortLabel(label: string): string {
  const characters = Array.from(label.replace(/\s+/g, ' '));
  if (characters.length > 160) characters.splice(80, characters.length - 159, '…');
  return characters.join('');
}

function showTable(terminal: Terminal, headings: string[], rows: Cell[][]): void {
  if (rows.length === 0) terminal.line(NONE);
  else terminal.table(headings, rows);
}

function showLetter(terminal: Terminal, letter: DeadLetter): void {
  const { error, failedAt, key, headers, steps, undone } = letter;
  const shown = (value: unknown): string => preview(value, LONGEST_PAYLOAD, '  ').text;
  const fields = {
    Message: letter.messageId,
    Group: letter.group,
    ...(key !== undefined && { Key: key }),
    Failed: `${failedAt.toJSON()} (${ago(failedAt)})`,
    Reason: letter.reason,
    Runs: String(letter.attempts),
    Error: `${error.name}: ${error.message}`,
    ...(error.cause && { Why: error.cause }),
    Payload: shown(letter.payload),
    ...(Object.keys(headers).length > 0 && { Headers: shown(headers) }),
    ...(Object.keys(steps).length > 0 && { Steps: shown(steps) }),
    ...(undone.length > 0 && { Undone: undone.join(', ') }),
    Stack: error.stack || '-',
  };
  terminal.line(['bold', `Dead letter ${letter.id}`]);
  for (const [label, text] of Object.entries(fields)) {
    // Further lines are indented, so that none can pass for a field.
    for (const [index, line] of text.split('\n').entries())
      terminal.line(['dim', (index === 0 ? label : '').padEnd(9)], line);
  }
  terminal.line();
}
