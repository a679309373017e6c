import type { GroupProgress, MessageDetails } from '../../admin/message-details.js';
import type { TimelineStep } from '../../admin/timeline.js';
import { anyId } from '../../options/own-id.js';
import { plural } from '../../wire/format.js';
import type { Command } from '../command.js';
import { notFound } from '../exit.js';
import { entryFields, errorFields, valueBlock } from '../fields.js';
import { moment, shortError, valueLine } from '../format.js';
import { existingStream } from '../lookup.js';
import { failureOf, outcomeOf } from '../outcome.js';
import type { Terminal } from '../terminal.js';

const CHILDREN_SHOWN = 10;

export const show: Command = {
  name: 'show',
  usage: '<stream> <id>',
  arity: [2, 2],
  summary: 'Show one message in full',
  details: [
    'For each group it has the outcome, the error, the steps and waits, the parent and the children.',
    "The id is the message's, or a job's own.",
    'A very long payload is whole only with --json.',
  ],
  examples: ['orders 1767225600000-0'],
  flags: [],
  async run({ engine, terminal, words: [stream, typed] }): Promise<void> {
    const id = anyId(typed, 'The message\'s id, which "find" gives,');
    await existingStream(engine, stream);
    const message = await engine.admin.message(stream, id);
    if (!message)
      throw notFound(
        `"${stream}" has no message ${id}. It may have finished and been trimmed. A dead letter's own id goes to "dlq show".`,
      );
    terminal.result(message, () => showMessage(terminal, message));
  },
};

function showMessage(terminal: Terminal, message: MessageDetails): void {
  const { id, addedAt, expiresAt, priority, isInStream, groups } = message;
  terminal.line(['bold', `Message ${id}`], isInStream ? '' : ' (no longer in the stream)');
  terminal.fields({
    Added: moment(addedAt),
    Expires: expiresAt && moment(expiresAt),
    Priority: priority !== 'normal' && priority,
    ...entryFields(message),
  });
  for (const group of groups) showGroup(terminal, group);
}

function showGroup(terminal: Terminal, progress: GroupProgress): void {
  const { group, job, attempts = 0, crashes = 0, waitsFor, parent, steps, version } = progress;
  const error = failureOf(progress);
  terminal.line();
  terminal.line(['bold', `Group ${group}: `], outcomeOf(progress));
  terminal.fields({
    Job: job?.state,
    'Job id': progress.jobId,
    Standing: job?.standing?.join(', '),
    Version: version !== undefined && String(version),
    Progress: job?.progress !== undefined && valueBlock(job.progress),
    Result: job?.result !== undefined && valueBlock(job.result),
    Failures: attempts > 0 && String(attempts),
    Crashes: crashes > 0 && String(crashes),
    ...errorFields(error),
    'Waits for': waitsFor.map(({ name, id }) => `the signal "${name}" for "${id}"`).join('\n'),
    Parent: parent && `${parent.stream} ${parent.id}, in the group ${parent.group}`,
    Children: steps.flatMap(childrenOf).join('\n'),
    Stack: error?.stack,
  });
  terminal.subtable(
    ['STEP', 'KIND', 'STATE', 'DETAILS'],
    steps.map((step) => [step.name, step.kind, step.state.replace('-', ' '), detailsOf(step)]),
  );
}

/** Each as the arguments that `show` takes. */
function childrenOf({ children }: TimelineStep): string[] {
  if (!children) return [];
  const { stream, ids, total } = children;
  const shown = ids.slice(0, CHILDREN_SHOWN).map((id) => `${stream} ${id}`);
  return total > shown.length ? [...shown, `… and ${total - shown.length} more`] : shown;
}

function detailsOf(step: TimelineStep): string {
  const { state, value, since, until, children, hasUndo, failures, error } = step;
  const isOpen = state === 'waiting' || state === 'timed-out';
  const details = [
    children
      ? `${children.ended} of ${children.total} ended`
      : value !== undefined && valueLine(value),
    since && `since ${since.toJSON()}`,
    isOpen && until && `until ${moment(until)}`,
    failures && `failed ${plural(failures, 'time')}`,
    state === 'retrying' && until && `next attempt at ${moment(until)}`,
    error && `${error.wasCaught ? 'caught ' : ''}${shortError(error)}`,
    hasUndo && !state.startsWith('undo') && 'has an undo',
  ];
  return details.filter(Boolean).join(', ') || '-';
}
