import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

/** How long a test waits on the command line. Several start at once, which is slow on a busy machine. */
export const CLI_WAIT_MS = 60_000;

export interface CliOutput {
  stdout: string;
  stderr: string;
}

export interface CliProcess {
  readonly child: ChildProcessWithoutNullStreams;
  /** What it has printed so far. */
  readonly output: CliOutput;
  readonly ended: Promise<CliOutput & { code: number | null }>;
}

/** Starts the real command line. It sees no environment but `env`. */
export function startCli(args: string[], env: NodeJS.ProcessEnv): CliProcess {
  const main = join(process.env.TEST_WORKER_BUILD!, 'libs/redis-messaging/src/cli/main.js');
  const child = spawn(process.execPath, [main, ...args], {
    env,
    timeout: 80_000,
    killSignal: 'SIGKILL',
  });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));
  }
  return { child, output, ended: once(child, 'close').then(([code]) => ({ ...output, code })) };
}
