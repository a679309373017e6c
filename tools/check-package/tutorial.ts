import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../redis/index.js';
import { writeLauncher } from '../redis/launcher.js';
import { run } from './run.js';

const PAGE = 'docs/tutorial.md';
const TIMEOUT_MS = 120_000;
const START_APP = 'npm run start:dev';

/** Follows the tutorial in `folder` as its reader would, on free ports, with `source` as the clone. */
export async function followTutorial(source: string, folder: string): Promise<void> {
  const [redisPort, appPort] = [String(await freePort()), String(await freePort())];
  const page = readFileSync(PAGE, 'utf8')
    .replaceAll('git+file:///path/to/the/clone', source)
    .replaceAll('6390', redisPort)
    .replaceAll('127.0.0.1:3000', `127.0.0.1:${appPort}`);
  // The reader has a `redis-server` on PATH, which this machine may not.
  const PATH = dirname(await writeLauncher(join(folder, 'bin'))) + delimiter + process.env.PATH;
  const reader = new Reader(folder, { ...process.env, PATH, PORT: appPort, NO_COLOR: '1' });
  try {
    for (const [, language, code] of page.matchAll(/^```(\w+)\n([^]*?)\n```$/gm)) {
      if (language === 'ts') reader.save(code!);
      else for (const line of code!.split('\n')) await reader.enter(line);
    }
  } finally {
    await reader.stop();
  }
}

/** Saves the page's files, types its commands, and checks what its comments promise. */
class Reader {
  private readonly terminals: Terminal[] = [];
  private app: Terminal | undefined;
  private hasAppChanged = false;
  /** What the last command printed, or the terminal in which it still runs. */
  private last: string | Terminal = '';

  constructor(
    private cwd: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  save(code: string): void {
    writeFileSync(join(this.cwd, /^\/\/ (\S+)/.exec(code)![1]!), `${code}\n`);
    this.hasAppChanged = this.app !== undefined && !code.includes('.spec.ts\n');
  }

  async enter(line: string): Promise<void> {
    // Nest's watcher may restart the app once or twice, so there is no telling when it is done.
    if (this.hasAppChanged) await this.startApp();

    const [, where, promise] = /^# (.+?): (.+)/.exec(line) ?? [];
    if (promise) return this.expect(where!, promise);
    const [command, argument = ''] = line.split(' ');
    if (command === 'cd') this.cwd = join(this.cwd, argument);
    else if (command === 'export')
      Object.assign(this.env, Object.fromEntries([argument.split('=')]));
    else if (command === 'redis-server') await this.open(line).expect('Ready to accept');
    else if (line === START_APP) await this.startApp();
    else if (line.endsWith(' &')) this.last = this.open(line.slice(0, -2));
    else this.last = await run('bash', ['-c', line], { cwd: this.cwd, env: this.env });
  }

  async stop(): Promise<void> {
    for (const terminal of this.terminals.toReversed()) await terminal.close();
  }

  private async startApp(): Promise<void> {
    await this.app?.close();
    this.hasAppChanged = false;
    this.app = this.open(START_APP);
    await this.app.expect('Nest application successfully started');
  }

  private async expect(where: string, text: string): Promise<void> {
    const places: Record<string, string | Terminal | undefined> = {
      'The app logs': this.app,
      'The badge prints': this.terminals.at(-1),
      'It prints': this.last,
    };
    const place = places[where];
    if (place instanceof Terminal) await place.expect(text);
    else if (!place?.includes(text)) throw new Error(`${where}: "${text}" is not in:\n${place}`);
  }

  private open(line: string): Terminal {
    const terminal = new Terminal(line, this.cwd, this.env);
    this.terminals.push(terminal);
    return terminal;
  }
}

/** A command that goes on running. */
class Terminal {
  private readonly child: ChildProcess;
  private readonly closed: Promise<unknown>;
  private unread = '';

  constructor(
    private readonly line: string,
    cwd: string,
    env: NodeJS.ProcessEnv,
  ) {
    this.child = spawn('bash', ['-c', `exec ${line} 2>&1`], { cwd, env, detached: true });
    this.child.stdout!.on('data', (text) => (this.unread += text));
    this.closed = once(this.child, 'close');
  }

  private get isRunning(): boolean {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  /** Reads on until it has printed `text`. */
  async expect(text: string): Promise<void> {
    const deadline = Date.now() + TIMEOUT_MS;
    while (!this.unread.includes(text)) {
      if (Date.now() > deadline || !this.isRunning) {
        throw new Error(`${this.line} never printed "${text}":\n${this.unread}`);
      }
      await sleep(50);
    }
    this.unread = this.unread.slice(this.unread.indexOf(text) + text.length);
  }

  /** As Ctrl-C does. */
  async close(): Promise<void> {
    if (this.isRunning) process.kill(-this.child.pid!, 'SIGINT');
    await this.closed;
  }
}
