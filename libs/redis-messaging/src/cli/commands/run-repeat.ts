import { REPEAT_STREAM_PREFIX } from '../../wire/keys.js';
import type { Command } from '../command.js';
import { withConsent } from '../consent.js';
import { notFound } from '../exit.js';
import { existingStream } from '../lookup.js';

export const runRepeat: Command = {
  name: 'run',
  usage: '[stream] <repeat>',
  arity: [1, 2],
  summary: 'Run a repeat now',
  details: ['A @Repeat needs only its name. Its ticks stay as they are. It asks first.'],
  examples: ['nightly-report', 'digests digest:42'],
  flags: ['yes'],
  async run(invocation): Promise<void> {
    const {
      engine,
      terminal,
      words: [first, second],
    } = invocation;
    // "status" shows a @Repeat by its stream, so that name works too.
    const repeat = second ?? first.replace(REPEAT_STREAM_PREFIX, '');
    const stream = second === undefined ? REPEAT_STREAM_PREFIX + repeat : first;
    if (second !== undefined) await existingStream(engine, stream);
    else if (!(await engine.admin.describe(stream)).exists)
      throw notFound(
        `There is no @Repeat "${repeat}". For any other repeat, write "run <stream> <repeat>".`,
      );
    const id = await withConsent(invocation, (confirm) =>
      engine.admin.runRepeat(stream, { id: repeat, confirm }),
    );
    terminal.result({ stream, id }, () => terminal.line(`Added the message ${id} to "${stream}".`));
  },
};
