import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import type { Scenario } from './scenario.js';

/**
 * Calls back with each command that the server runs from now on. ioredis's `monitor()` fails if the
 * first command comes in one packet with the answer to MONITOR.
 */
export function monitor(
  t: Scenario,
  { host, port }: { host: string; port: number },
  onCommand: (args: string[], isInScript: boolean) => unknown,
): Promise<void> {
  const socket = connect(port, host);
  t.defer(() => socket.destroy());
  socket.write('MONITOR\r\n');
  return new Promise((resolve, reject) => {
    const lines = createInterface(socket).on('error', reject);
    lines.on('line', (line) => {
      if (line === '+OK') return resolve();
      const quoted = line.match(/"([^"\\]|\\.)*"/g) ?? [];
      const args = quoted.map((each) => each.slice(1, -1).replace(/\\(["\\])/g, '$1'));
      onCommand(args, /^\S+ \[\d+ lua\]/.test(line));
    });
  });
}
