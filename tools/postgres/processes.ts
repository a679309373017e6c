import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { freePort } from '../../libs/redis-messaging/src/testing/spawn-server.js';

const PORT_ATTEMPTS = 5;

export async function onFreePort(
  launch: (port: number) => Promise<ChildProcess>,
): Promise<[number, ChildProcess]> {
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    try {
      return [port, await launch(port)];
    } catch (error) {
      // Another process can take a free port before the server binds it.
      if (!/already in use/i.test(String(error)) || attempt === PORT_ATTEMPTS) throw error;
    }
  }
}

/** Resolves once a server logs `readyLine`, and keeps it from outliving this process. */
export function whenReady(
  child: ChildProcess,
  readyLine: string,
  failure: string,
): Promise<ChildProcess> {
  const quit = (): void => void child.kill('SIGQUIT');
  process.once('exit', quit);
  child.once('close', () => process.off('exit', quit));

  return new Promise((resolve, reject) => {
    let output = '';
    child.stderr!.on('data', (text) => {
      output = output.slice(-4000) + String(text);
      if (output.includes(readyLine)) resolve(child);
    });
    child.once('error', reject);
    child.once('close', () => reject(new Error(`${failure}:\n${output.trim()}`)));
  });
}

export async function end(child: ChildProcess, signal: NodeJS.Signals): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill(signal);
  await once(child, 'close');
}
