import { realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Engine } from '../engine.js';
import type { MessagingEvent } from '../events.js';
import { invalidOption } from '../options/checks.js';
import type { Command, Invocation } from './command.js';
import { cancelJob, cancelRepeat, cancelSchedule } from './commands/cancel.js';
import { dashboard } from './commands/dashboard.js';
import { dlqCauses, dlqList, dlqShow } from './commands/dlq-inspect.js';
import { dlqDiscard, dlqRedrive } from './commands/dlq-repair.js';
import { doctor } from './commands/doctor.js';
import { find } from './commands/find.js';
import { pause, removeGroup, resume, seek } from './commands/groups.js';
import { keys } from './commands/keys.js';
import { outboxDiscard, outboxList, outboxResend } from './commands/outbox.js';
import { runRepeat } from './commands/run-repeat.js';
import { add, publish } from './commands/send.js';
import { show } from './commands/show.js';
import { signal } from './commands/signal.js';
import { status } from './commands/status.js';
import { suspended } from './commands/suspended.js';
import { tail } from './commands/tail.js';
import { upcoming } from './commands/upcoming.js';
import { retry, skip } from './commands/waiting.js';
import { EXIT, explain } from './exit.js';
import { COMMON_FLAGS, type FlagName, type Flags, parseCommandLine } from './flags.js';
import { PROGRAM, showHelp, showOverview, usageOf } from './help.js';
import { toJson } from './format.js';
import { OutboxLink } from './outbox-link.js';
import { settingsOf } from './settings.js';
import { Terminal } from './terminal.js';

const COMMANDS: readonly Command[] = [
  status,
  doctor,
  find,
  show,
  suspended,
  upcoming,
  keys,
  tail,
  add,
  publish,
  dlqList,
  dlqCauses,
  dlqShow,
  dlqRedrive,
  dlqDiscard,
  retry,
  skip,
  cancelJob,
  cancelSchedule,
  cancelRepeat,
  runRepeat,
  signal,
  pause,
  resume,
  seek,
  removeGroup,
  outboxList,
  outboxResend,
  outboxDiscard,
  dashboard,
];

/** Runs one command line, and resolves to its exit code. */
export async function run(args: string[]): Promise<number> {
  // Read ahead of the parser, whose errors are JSON too.
  const end = args.includes('--') ? args.indexOf('--') : args.length;
  const terminal = new Terminal(args.slice(0, end).includes('--json'));
  try {
    const { words, flags } = parseCommandLine(args);
    return (await dispatch(words, flags, terminal)) ?? EXIT.done;
  } catch (error) {
    const { exit, code, message } = explain(error);
    if (terminal.isJson) terminal.note(toJson({ error: { code, message } }));
    else terminal.note(['red', 'Error: '], message);
    return exit;
  }
}

async function dispatch(typed: string[], flags: Flags, terminal: Terminal): Promise<number | void> {
  if (flags.version) return terminal.line(version());
  const saysHelp = typed[0]?.toLowerCase() === 'help';
  const wantsHelp = saysHelp || flags.help;
  const words = typed.slice(Number(saysHelp));
  const command = COMMANDS.find(({ name }) =>
    name.split(' ').every((part, index) => part === words[index]?.toLowerCase()),
  );
  if (!command) {
    if (words.length > 0 && !wantsHelp) throw unknownCommand(words[0]!);
    showOverview(terminal, COMMANDS);
    return wantsHelp ? EXIT.done : EXIT.usage;
  }
  if (wantsHelp) return showHelp(terminal, command);

  const rest = words.slice(command.name.split(' ').length);
  checkUsage(command, rest, flags);
  const settings = settingsOf(flags, process.env);
  const engine = new Engine(settings);
  await engine.connect();
  const outbox = new OutboxLink(engine.runtime, flags, process.env);
  const outages = engine.admin.events$.subscribe((event) => noteOutage(terminal, event));
  try {
    return await command.run({
      words: rest as unknown as Invocation['words'],
      flags,
      engine,
      maxMessageBytes: settings.maxMessageBytes,
      terminal,
      openOutbox: () => outbox.open(),
    });
  } finally {
    outages.unsubscribe();
    await Promise.all([outbox.close(), engine.close()]);
  }
}

function unknownCommand(word: string): Error {
  const names = COMMANDS.map(({ name }) => name);
  const near = names.filter((name) =>
    name.split(' ').some((part) => part.startsWith(word.toLowerCase().slice(0, 3))),
  );
  const hint =
    near.length > 0
      ? `Did you mean "${near.join('" or "')}"?`
      : `The commands are: ${names.join(', ')}.`;
  return invalidOption(`There is no such command. ${hint}`);
}

function checkUsage(command: Command, words: readonly string[], flags: Flags): void {
  const {
    name,
    arity: [least, most],
  } = command;
  const help = `See "${PROGRAM} ${name} --help".`;
  if (/^\s*(redis|valkey)s?:\/\//i.test(words[0] ?? ''))
    throw invalidOption('A URL goes after --url.');
  for (const flag of Object.keys(flags) as FlagName[]) {
    if (!COMMON_FLAGS.includes(flag) && !command.flags.includes(flag))
      throw invalidOption(`"${name}" has no option --${flag}. ${help}`);
  }
  if (words.length < least || words.length > most) {
    const problem =
      words.length < least ? 'An argument is missing' : 'There are too many arguments';
    throw invalidOption(`${problem}. Write "${usageOf(command)}". ${help}`);
  }
}

function noteOutage(terminal: Terminal, event: MessagingEvent): void {
  if (event.type !== 'connection') return;
  if (event.status === 'lost')
    terminal.note(['yellow', `Lost Redis at ${event.server} (${event.cause}). Reconnecting.`]);
  else terminal.note(['green', `Redis at ${event.server} is back.`]);
}

/** The program is started through a link, and finds its own package from where that leads. */
function version(): string {
  const load = createRequire(realpathSync(process.argv[1]!));
  return (load('nestjs-redis-messaging/package.json') as { version: string }).version;
}
