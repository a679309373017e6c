import type { ConfirmationRequiredError } from '../../admin/confirmation.js';
import type { LetterFilter, LetterSelection } from '../../admin/dead-letter-store.js';
import { count, plural } from '../../wire/format.js';
import type { Command, Invocation } from '../command.js';
import { asRefusal, consent } from '../consent.js';
import { EXIT } from '../exit.js';
import { undoOf } from '../flags.js';
import { filterOf, namedLetters } from '../letters.js';

const SHARED = { usage: '<stream> [ids]', arity: [1, Infinity] } as const;
const DETAILS = [
  "An id is a dead letter's, or a job's own.",
  'With no ids, it takes all that match. Ctrl-C stops it, and loses nothing.',
];

export const dlqRedrive: Command = {
  ...SHARED,
  name: 'dlq redrive',
  summary: 'Send dead letters back to their group',
  details: DETAILS,
  examples: ['orders --group fulfillment', 'orders 1767225600000-0 1767225600000-1'],
  flags: ['group', 'cause', 'key', 'unsettled', 'unlock'],
  async run(invocation): Promise<number> {
    const {
      engine,
      words: [stream],
    } = invocation;
    const selection = await selectionOf(invocation);
    const options = { ...selection, unlock: invocation.flags.unlock };
    const {
      messages: total,
      spared,
      confirmation: confirm,
    } = await questionOf(engine.admin.redrive(stream, { ...options, confirm: false }));
    const exit = await work(invocation, 'Redrove', total, (watch) =>
      engine.admin.redrive(stream, { ...options, ...watch, confirm }),
    );
    if (total > 0 && !invocation.terminal.isJson)
      invocation.terminal.note([
        'dim',
        `Any that fail again come back. "status ${stream}" shows how they fare.`,
      ]);
    if (exit === EXIT.done && !selection.ids) await noteRest(invocation, selection, spared);
    return exit;
  },
};

export const dlqDiscard: Command = {
  ...SHARED,
  name: 'dlq discard',
  summary: 'Delete dead letters for good',
  details: [
    'It says how many, and asks first.',
    'Letters with steps to undo need --undo or --no-undo. Only with ids does --undo go past a step that has no undo.',
    ...DETAILS,
  ],
  examples: ['orders 1767225600000-0', 'orders --group fulfillment --undo --yes'],
  flags: ['group', 'cause', 'key', 'unsettled', 'undo', 'no-undo', 'yes'],
  async run(invocation): Promise<number> {
    const {
      engine,
      words: [stream],
    } = invocation;
    const options = { undo: undoOf(invocation.flags), ...(await selectionOf(invocation)) };
    const question = await questionOf(engine.admin.discard(stream, { ...options, confirm: false }));
    const { messages: total, unsettled, spared, confirmation: confirm } = question;
    const isPlain = unsettled + spared === 0;
    const consequence = isPlain
      ? `This would delete ${plural(total, 'dead letter')} of "${stream}" for good.`
      : question.consequence;
    // What stands or stays is worth knowing, also for someone who is not asked.
    if (!isPlain && (invocation.flags.yes || total === 0)) invocation.terminal.note(consequence);
    if (total > 0) await consent(invocation, { consequence, messages: total });
    return work(invocation, 'Discarded', total, (watch) =>
      engine.admin.discard(stream, { ...options, ...watch, confirm }),
    );
  },
};

async function selectionOf(invocation: Invocation): Promise<LetterSelection> {
  const filter = await filterOf(invocation);
  if (invocation.words.length === 1) return filter;
  return { ...filter, ids: (await namedLetters(invocation, filter)).map(({ id }) => id) };
}

/** A call with `confirm: false` always asks. */
async function questionOf(call: Promise<number>): Promise<ConfirmationRequiredError> {
  return (await call.catch(asRefusal)) as ConfirmationRequiredError;
}

async function noteRest(
  invocation: Invocation,
  filter: LetterFilter,
  locked: number,
): Promise<void> {
  const total = await invocation.engine.admin.countDeadLetters(invocation.words[0], filter);
  if (locked > 0) {
    invocation.terminal.note(
      `That leaves ${plural(locked, 'locked dead letter')}: children whose parent has gone on from their failure. If their work is still needed, add --unlock.`,
    );
  }
  if (total <= locked) return;
  invocation.terminal.note(
    `That leaves ${plural(total - locked, 'dead letter')}: new since the count, or with no body or no group left, which can only be discarded.`,
  );
}

async function work(
  { terminal }: Invocation,
  verb: 'Redrove' | 'Discarded',
  total: number,
  act: (watch: Pick<LetterSelection, 'signal' | 'onProgress'>) => Promise<number>,
): Promise<number> {
  const signal = terminal.interruption();
  const tally = (done: number): string =>
    `${verb} ${count(done)} of ${plural(total, 'dead letter')}`;
  let done = 0;
  const onProgress = (soFar: number): void => {
    done = soFar;
    terminal.progress(`${tally(done)}. Ctrl-C stops.`);
  };
  done = await act({ signal, onProgress }).catch((error: unknown) => {
    if (done > 0) terminal.note(`${tally(done)} before this error.`);
    throw error;
  });

  const interrupted = signal.aborted && done < total;
  terminal.result({ count: done, interrupted }, () =>
    terminal.line(done < total ? `${tally(done)}.` : `${verb} ${plural(done, 'dead letter')}.`),
  );
  if (interrupted)
    terminal.note('Interrupted. The rest are untouched: run the command again to go on.');
  else if (done < total) terminal.note('The rest were taken meanwhile.');
  return interrupted ? EXIT.interrupted : EXIT.done;
}
