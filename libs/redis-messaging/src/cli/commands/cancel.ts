import { anyId } from '../../options/own-id.js';
import type { Command, Invocation } from '../command.js';
import { failIfNone, withConsent } from '../consent.js';
import { notFound } from '../exit.js';
import { existingStream } from '../lookup.js';

export const cancelJob: Command = {
  name: 'cancel job',
  usage: '<stream> <id>',
  arity: [2, 2],
  summary: 'Cancel a job, also one that is running',
  details: [
    'Its children are cancelled, and its steps are undone. It asks first.',
    'It takes a failed job whose dead letter has steps to undo, and none past its point of no return.',
    'For a message that is no job, use "skip".',
  ],
  examples: ['exports 1767225600000-0'],
  flags: ['yes'],
  async run(invocation): Promise<void> {
    const {
      engine,
      terminal,
      words: [stream, typed],
    } = invocation;
    const id = anyId(typed, "The job's id");
    await existingStream(engine, stream);
    if (
      !(await withConsent(invocation, (confirm) =>
        engine.admin.cancelJob(stream, { id, confirm }).catch(failIfNone),
      ))
    )
      throw notFound(
        `The job ${id} had ended or passed its point of no return, so nothing was changed. "show" says which.`,
      );
    terminal.result({ stream, id }, () => terminal.line(`Cancelled the job ${id} of "${stream}".`));
  },
};

export const cancelSchedule: Command = {
  name: 'cancel schedule',
  usage: '<stream> <id>',
  arity: [2, 2],
  summary: 'Cancel a scheduled or debounced message',
  details: ['"upcoming" and "find" give the id. It asks first.'],
  examples: ['reminders 8d34f6d3d6b1000000000001'],
  flags: ['yes'],
  run: (invocation) => cancelUpcoming(invocation, 'schedule'),
};

export const cancelRepeat: Command = {
  ...cancelSchedule,
  name: 'cancel repeat',
  usage: '<stream> <name>',
  summary: 'End a repeat',
  details: ['It asks first. To stop a @Repeat, pause its group.'],
  examples: ['digests digest:42'],
  run: (invocation) => cancelUpcoming(invocation, 'repeat'),
};

async function cancelUpcoming(invocation: Invocation, noun: 'schedule' | 'repeat'): Promise<void> {
  const {
    engine,
    terminal,
    words: [stream, id = ''],
  } = invocation;
  await existingStream(engine, stream);
  const isCancelled = await withConsent(invocation, (confirm) =>
    engine.admin.cancelSchedule(stream, { id, isRepeat: noun === 'repeat', confirm }),
  );
  if (!isCancelled) {
    const problem =
      noun === 'repeat'
        ? `no repeat "${id}"`
        : `no schedule with the id "${id}", or it has entered the stream`;
    throw notFound(`"${stream}" has ${problem}. "upcoming" lists them. Nothing was changed.`);
  }
  terminal.result({ stream, id }, () =>
    terminal.line(`Cancelled the ${noun} "${id}" of "${stream}".`),
  );
}
