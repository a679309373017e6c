import type { Command } from '../command.js';
import { chosenGroup, GROUP_HELP } from '../lookup.js';

export const keys: Command = {
  name: 'keys',
  usage: '<stream>',
  arity: [1, 1],
  summary: 'List the keys with the largest backlogs',
  details: [
    'It counts the messages that wait to start or to be retried. It shows 20 keys, unless --limit is set.',
    GROUP_HELP,
  ],
  examples: ['orders --group fulfillment'],
  flags: ['group', 'limit'],
  async run(invocation): Promise<void> {
    const {
      engine,
      flags: { limit = 20 },
      terminal,
      words: [stream],
    } = invocation;
    const group = await chosenGroup(invocation);
    const backlogs = await engine.admin.keyBacklogs(stream, { group, limit });
    const rows = backlogs.keys.map(({ key, messages }) => [key, messages]);
    terminal.result({ stream, group, ...backlogs }, () => {
      if (rows.length > 0) terminal.table(['KEY', 'WAITING'], rows);
      else terminal.line(`No message with a key waits in the group "${group}" of "${stream}".`);
    });
    if (!backlogs.isComplete)
      terminal.note('The backlog is too long to count in full, so these are lower bounds.');
  },
};
