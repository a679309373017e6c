import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';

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
