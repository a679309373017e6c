import { waitsInWords } from '../../admin/summaries.js';
import { wholeNumber } from '../../options/checks.js';
import type { Command } from '../command.js';
import { moment, valueLine } from '../format.js';
import { chosenGroup, GROUP_HELP } from '../lookup.js';

export const suspended: Command = {
  name: 'suspended',
  usage: '<stream>',
  arity: [1, 1],
  summary: 'List the messages that wait for a signal, a time or children',
  details: ['It also counts them by signal. A page holds 50, unless --limit is set.', GROUP_HELP],
  examples: ['orders --signal packed', 'orders --group fulfillment --handler-version 1'],
  flags: ['group', 'signal', 'handler-version', 'limit', 'after'],
  flagHelp: { after: 'Go on where an earlier page stopped' },
  async run(invocation): Promise<void> {
    const {
      engine: { admin },
      flags,
      terminal,
      words: [stream],
    } = invocation;
    const limit = wholeNumber(1, 9999)(flags.limit ?? 50, '--limit');
    const typedVersion = flags['handler-version'];
    const version = typedVersion && wholeNumber(1, Infinity)(typedVersion, '--handler-version');
    const group = await chosenGroup(invocation);
    const signals = await admin.awaitedSignals(stream, { group });
    const filter = { waitingFor: flags.signal, version, after: flags.after };
    const found = await admin.pending(stream, {
      group,
      state: 'suspended',
      ...filter,
      limit: limit + 1,
    });
    const messages = found.slice(0, limit);
    terminal.result({ stream, group, signals, messages }, () => {
      if (messages.length === 0)
        terminal.line(`No such message is suspended in the group "${group}" of "${stream}".`);
      else
        terminal.table(
          ['MESSAGE', 'JOB', 'VERSION', 'WAITS FOR', 'UNTIL', 'PAYLOAD'],
          messages.map((each) => [
            ['cyan', each.messageId],
            each.jobId ?? '-',
            each.version ?? '-',
            waitsInWords(each),
            each.wakesAt ? moment(each.wakesAt) : '-',
            valueLine(each.payload),
          ]),
        );
      terminal.subtable(
        ['SIGNAL', 'WAITS'],
        signals.map(({ name, waits }) => [name, waits]),
      );
    });
    if (found.length > limit)
      terminal.note(`There are more. Go on with --after ${messages.at(-1)!.id}`);
  },
};
