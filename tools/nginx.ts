import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { locate } from '../libs/redis-messaging/src/testing/find-server.js';
import { LOOPBACK } from '../libs/redis-messaging/src/testing/spawn-server.js';
import { freePort } from './ports.js';

const MISSING = 'Found no nginx on PATH or in /usr/sbin. Install it.';
const START_TIMEOUT_MS = 10_000;
const TEMPORARY_FOLDERS = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];

export interface Nginx {
  readonly port: number;
  stop(): Promise<void>;
}

/** Without nginx it says that its tests are skipped. In CI they run anyway, and fail at the start. */
export function canRunNginxTests(): boolean {
  if (findNginx() || process.env.CI) return true;
  process.stderr.write(`Skipping the nginx tests. ${MISSING}\n`);
  return false;
}

/** Starts a private nginx on loopback, with `locations` in its one `server` block. */
export async function startNginx(locations: string): Promise<Nginx> {
  const program = findNginx();
  if (!program) throw new Error(MISSING);
  const [dir, port] = await Promise.all([mkdtemp(join(tmpdir(), 'nginx-')), freePort()]);
  await writeFile(join(dir, 'nginx.conf'), configOf(port, locations));

  const child = spawn(program, ['-p', dir, '-c', 'nginx.conf', '-e', 'stderr'], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  let output = '';
  child.stderr.on('data', (text) => (output += String(text)));
  const closed = once(child, 'close');
  const stop = async (): Promise<void> => {
    child.kill('SIGKILL');
    await closed;
    await rm(dir, { recursive: true, force: true });
  };

  // It writes this file once it listens.
  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!existsSync(join(dir, 'nginx.pid'))) {
    if (child.exitCode !== null || Date.now() > deadline) {
      await stop();
      throw new Error(`nginx did not start on port ${port}:\n${output.trim()}`);
    }
    await sleep(5);
  }
  return { port, stop };
}

/** One process, which writes only to its own folder. */
function configOf(port: number, locations: string): string {
  return `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log off;
  ${TEMPORARY_FOLDERS.map((name) => `${name}_temp_path ${name};`).join('\n  ')}
  server {
    listen ${LOOPBACK}:${port};
    ${locations}
  }
}
`;
}

function findNginx(): string | undefined {
  return locate('nginx', process.env) ?? locate('/usr/sbin/nginx', process.env);
}
