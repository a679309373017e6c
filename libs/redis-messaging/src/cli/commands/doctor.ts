import { wholeNumber } from '../../options/checks.js';
import { plural } from '../../wire/format.js';
import type { Command } from '../command.js';
import { EXIT } from '../exit.js';
import { triageAll } from '../lookup.js';
import { examineStream, notesOn } from '../stream-checks.js';

export const doctor: Command = {
  name: 'doctor',
  usage: '',
  arity: [0, 0],
  summary: 'Find what would lose or stall messages',
  details: [
    "It checks eviction, persistence, replicas, memory, subscribers, retention and each group's state.",
    'It changes nothing, and exits with 5 if it finds a problem.',
  ],
  examples: ['', '--json'],
  flags: ['max-length'],
  async run({ engine, flags, terminal }): Promise<number> {
    const maxLength = wholeNumber(1)(flags['max-length'] ?? 100_000, '--max-length');
    const report = await engine.admin.checkServers();
    const { servers, unchecked } = report;
    const { streams } = await triageAll(engine);
    const notes = [...report.notes, ...streams.flatMap(notesOn)];
    const problems = [
      ...report.problems,
      ...streams.flatMap((stream) => examineStream(stream, maxLength)),
    ];

    terminal.result({ problems, notes, unchecked }, () => {
      for (const { check, problem, fix } of problems) {
        terminal.line(['red', `✗ ${check}: `], problem);
        terminal.line(['dim', '  Fix: '], fix);
        terminal.line();
      }
      for (const note of notes) terminal.line(['yellow', 'Note: '], note);
      for (const gap of unchecked) terminal.line(['yellow', '? '], gap);
      const verdict = problems.length > 0 ? plural(problems.length, 'problem') : 'No problems';
      terminal.line(
        [problems.length > 0 ? 'red' : 'green', `${verdict} found`],
        ` in ${plural(servers, 'server')} and ${plural(streams.length, 'stream')}.`,
      );
    });
    return problems.length > 0 ? EXIT.unhealthy : EXIT.done;
  },
};
