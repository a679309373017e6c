import { spawn } from 'node:child_process';
import { chown, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { locate } from '../../libs/redis-messaging/src/testing/find-server.js';
import { LOOPBACK } from '../../libs/redis-messaging/src/testing/spawn-server.js';
import type { PostgresServer } from './index.js';
import { onFreePort } from '../ports.js';
import { end, whenReady } from './processes.js';
import { optionsWith } from './programs.js';

export interface PgBouncer {
  readonly url: string;
  readonly port: number;
  stop(): Promise<void>;
}

/** Starts a private PgBouncer on loopback, in transaction mode, with `poolSize` ways to `server`. */
export async function startPgBouncer(server: PostgresServer, poolSize: number): Promise<PgBouncer> {
  // Debian puts it in a folder that only root has on PATH.
  const program = locate('pgbouncer', { PATH: [process.env.PATH, '/usr/sbin'].join(delimiter) });
  if (!program) {
    throw new Error('Found no pgbouncer. Install it, as with "sudo apt-get install pgbouncer".');
  }
  const options = optionsWith({});
  const dir = await mkdtemp(join(tmpdir(), 'pgbouncer-'));
  const remove = (): Promise<void> => rm(dir, { recursive: true, force: true });
  const write = (name: string, text: string): Promise<void> =>
    writeFile(join(dir, name), text, { mode: 0o644 });
  try {
    if (options.uid !== undefined) await chown(dir, options.uid, options.gid!);
    await write('users', `"postgres" "${server.password}"\n`);
    const [port, child] = await onFreePort(async (port) => {
      await write('pgbouncer.ini', settings(server, port, poolSize));
      const child = spawn(program, ['pgbouncer.ini'], {
        ...options,
        cwd: dir,
        stdio: ['ignore', 'ignore', 'pipe'],
      });
      return whenReady(child, 'process up', `PgBouncer did not start on port ${port}`);
    });
    return {
      url: `postgres://postgres:${server.password}@${LOOPBACK}:${port}/postgres`,
      port,
      async stop(): Promise<void> {
        await end(child, 'SIGQUIT');
        await remove();
      },
    };
  } catch (error) {
    await remove();
    throw error;
  }
}

/** Round robin and the reset after each transaction expose whatever relies on a session. */
function settings({ host, port }: PostgresServer, listenPort: number, poolSize: number): string {
  return `[databases]
postgres = host=${host} port=${port}

[pgbouncer]
listen_addr = ${LOOPBACK}
listen_port = ${listenPort}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = ${poolSize}
server_round_robin = 1
server_reset_query_always = 1
`;
}
