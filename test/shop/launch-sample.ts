import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { until } from '../support/until.js';

/** In a process group of its own, as in a terminal, where Ctrl-C signals the whole group. */
export function launchSample(script: string, env = {}) {
  const child = spawn(process.execPath, [script], {
    env: { ...process.env, PORT: '0', REDIS_URL: '', ...env },
    detached: true,
  });
  const running = () => child.exitCode === null && child.signalCode === null;
  const launched = {
    pid: child.pid,
    url: '',
    output: '',
    exited: once(child, 'close'),
    async opened() {
      await until(() => launched.output.includes('Ctrl-C') || !running(), 50_000);
      if (!running()) throw new Error(launched.output);
      launched.url = /open at (http:\/\/[\d.:]+)/.exec(launched.output)[1];
    },
    interrupt() {
      if (running()) process.kill(-child.pid!, 'SIGINT');
      return launched.exited;
    },
  };
  for (const pipe of [child.stdout, child.stderr]) {
    pipe.on('data', (text) => (launched.output += text));
  }
  return launched;
}
