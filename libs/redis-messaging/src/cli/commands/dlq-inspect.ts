import { wholeNumber } from '../../options/checks.js';
import { ago } from '../../wire/format.js';
import type { DeadLetter } from '../../wire/presented-letter.js';
import type { Command, Invocation } from '../command.js';
import { entryFields, errorFields, valueBlock } from '../fields.js';
import { moment, shortError, shortLabel } from '../format.js';
import { filterOf, namedLetters } from '../letters.js';
import type { Cell, Terminal } from '../terminal.js';

const NONE = 'There are no dead letters.';

export const dlqList: Command = {
  name: 'dlq list',
  usage: '<stream>',
  arity: [1, 1],
  summary: 'List dead letters, oldest first',
  details: ['A page holds 50, unless --limit is set.'],
  examples: ['orders', 'orders --group fulfillment --limit 1000 --json'],
  flags: ['group', 'cause', 'key', 'unsettled', 'limit', 'after'],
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
        ['ID', 'MESSAGE', 'KEY', 'GROUP', 'FAILED', 'REASON', 'RUNS', 'NOT UNDONE', 'ERROR'],
        letters.map((each) => [
          ['cyan', each.id],
          each.messageId,
          each.key ?? '-',
          each.group,
          ago(each.failedAt.getTime()),
          each.reason,
          each.attempts,
          shortLabel(each.notUndone.join(', ')) || '-',
          shortError(each.error),
        ]),
      ),
    );
    if (!terminal.isJson && letters.some(({ notUndone }) => notUndone.length > 0))
      terminal.note(
        'Steps that are not undone still stand. To go on, use "dlq redrive". To undo, use "dlq discard --undo".',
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
          ago(each.lastFailedAt.getTime()),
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
  summary: 'Show dead letters in full',
  details: ['With no ids, it shows the oldest. A very long payload is whole only with --json.'],
  examples: ['orders 1767225600000-0'],
  flags: ['group', 'cause', 'key', 'unsettled'],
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

function showTable(terminal: Terminal, headings: string[], rows: Cell[][]): void {
  if (rows.length === 0) terminal.line(NONE);
  else terminal.table(headings, rows);
}

function showLetter(terminal: Terminal, letter: DeadLetter): void {
  const { error, steps } = letter;
  terminal.line(['bold', `Dead letter ${letter.id}`]);
  terminal.fields({
    Message: letter.messageId,
    Group: letter.group,
    Failed: moment(letter.failedAt),
    Reason: letter.reason,
    Runs: String(letter.attempts),
    Version: String(letter.version),
    ...errorFields(error),
    ...entryFields(letter),
    Steps: Object.keys(steps).length > 0 && valueBlock(steps),
    Undone: letter.undone.join(', '),
    'Not undone': letter.notUndone.join(', '),
    Stack: error.stack || '-',
  });
  terminal.line();
}
