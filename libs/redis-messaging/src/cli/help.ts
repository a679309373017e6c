import type { Command } from './command.js';
import { COMMON_FLAGS, FLAGS, type FlagName } from './flags.js';
import type { Terminal } from './terminal.js';

export const PROGRAM = 'redis-messaging';

type Row = readonly [term: string, meaning: string];

const EXIT_CODES = [
  '0 done, 1 failed, 2 bad usage, 3 a server is out of reach, 4 not confirmed,',
  '5 doctor found a problem, 130 interrupted',
];

export function usageOf({ name, usage }: Command): string {
  return `${name} ${usage}`.trim();
}

export function showOverview(terminal: Terminal, commands: readonly Command[]): void {
  terminal.line(['bold', PROGRAM], ': inspect and repair streams, queues and channels');
  section(terminal, 'Commands', aligned(commands.map((each) => [usageOf(each), each.summary])));
  section(terminal, 'Options', aligned(COMMON_FLAGS.map((name) => rowOf(name))));
  section(terminal, 'Exit codes', EXIT_CODES);
  terminal.line();
  terminal.line(`"${PROGRAM} <command> --help" has a command's options and examples.`);
}

export function showHelp(terminal: Terminal, command: Command): void {
  terminal.line(['bold', `${PROGRAM} ${usageOf(command)}`]);
  terminal.line();
  for (const line of [`${command.summary}.`, ...(command.details ?? [])]) terminal.line(line);
  const options = [...command.flags, ...COMMON_FLAGS].map((name) =>
    rowOf(name, command.flagHelp?.[name]),
  );
  section(terminal, 'Options', aligned(options));
  section(
    terminal,
    'Examples',
    command.examples.map((rest) => `${PROGRAM} ${command.name} ${rest}`.trim()),
  );
}

function rowOf(name: FlagName, ownHelp?: string): Row {
  const { short, value, help }: { short?: string; value?: string; help: string } = FLAGS[name];
  return [
    `${short ? `-${short},` : '   '} --${name}${value ? ` <${value}>` : ''}`,
    ownHelp ?? help,
  ];
}

function aligned(rows: readonly Row[]): string[] {
  const width = Math.max(...rows.map(([term]) => term.length));
  return rows.map(([term, meaning]) => term.padEnd(width + 2) + meaning);
}

function section(terminal: Terminal, title: string, lines: readonly string[]): void {
  terminal.line();
  terminal.line(['bold', title]);
  for (const line of lines) terminal.line(`  ${line}`);
}
