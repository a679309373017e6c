import type { UpcomingMessage } from '../../admin/upcoming.js';
import { exactDuration, plural } from '../../wire/format.js';
import type { Command } from '../command.js';
import { moment, valueLine } from '../format.js';
import { existingStream } from '../lookup.js';
import type { Cell } from '../terminal.js';

export const upcoming: Command = {
  name: 'upcoming',
  usage: '[stream]',
  arity: [0, 1],
  summary: 'List scheduled, debounced and repeating messages',
  details: [
    'With no stream, it covers all. The soonest come first. It shows 50, unless --limit is set.',
    'A @Repeat is on the stream redis-messaging:repeat:<name>.',
  ],
  examples: ['', 'reminders', 'redis-messaging:repeat:nightly-report'],
  flags: ['limit'],
  async run({ engine, flags: { limit = 50 }, terminal, words }): Promise<void> {
    const stream = words.at(0);
    if (stream !== undefined) await existingStream(engine, stream);
    const { total, messages } = await (stream === undefined
      ? engine.admin.upcomingInAll({ limit })
      : engine.admin.upcoming(stream, { limit }));
    terminal.result({ total, messages }, () => {
      if (total === 0)
        return terminal.line(`Nothing is scheduled${stream ? ` for "${stream}"` : ''}.`);
      terminal.table(
        [...(stream ? [] : ['STREAM']), 'ID', 'DUE', 'KIND', 'NAME', 'KEY', 'PAYLOAD'],
        messages.map((each): Cell[] => [
          ...('stream' in each ? [String(each.stream)] : []),
          ['cyan', each.id],
          each.dueAt ? moment(each.dueAt) : '-',
          kindOf(each),
          each.name ?? '-',
          each.key ?? '-',
          (each.type === undefined ? '' : `type=${each.type}  `) + valueLine(each.payload),
        ]),
      );
    });
    if (total > messages.length)
      terminal.note(`There are ${plural(total, 'message')} in all. Raise --limit, or use "find".`);
  },
};

function kindOf({ kind, recurrence }: UpcomingMessage): string {
  if (!recurrence) return kind;
  return 'every' in recurrence
    ? `every ${exactDuration(recurrence.every)}`
    : `cron ${recurrence.cron} ${recurrence.timeZone}`;
}
