import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { appendFile, chown, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { LOOPBACK } from '../../libs/redis-messaging/src/testing/spawn-server.js';
import { onFreePort } from '../ports.js';
import { end, whenReady } from './processes.js';
import { findPrograms, type Programs } from './programs.js';

export interface StartPostgresOptions {
  /** Settings, such as `{ max_connections: 50 }`. `fsync` is off unless they turn it on. */
  settings?: Record<string, string | number>;
  /** Keeps the terminal's Ctrl-C from the server, so that its clients can stop first. */
  detached?: boolean;
  /** Default: `findPrograms()`. */
  programs?: Programs;
}

export interface PostgresServer {
  /** For the superuser `postgres`, with its password, and the database `postgres`. */
  readonly url: string;
  readonly host: string;
  readonly port: number;
  readonly password: string;
  /** Runs one of Postgres's programs, such as `pg_dump`, and resolves to what it prints. */
  run(program: string, args: string[], input?: string): Promise<string>;
  /** Ends the server with no checkpoint, as a crash would. The port and the data stay for `restart()`. */
  kill(): Promise<void>;
  /** Starts it again, after a clean stop if it still runs. */
  restart(): Promise<void>;
  /** Restarts it with this certificate, and from then on it takes only TLS. */
  requireTls(cert: Buffer, key: Buffer): Promise<void>;
  /** Ends the server and removes its data. */
  stop(): Promise<void>;
}

/** Starts a private, real server on loopback, with its data in a temporary folder. */
export async function startPostgres(options: StartPostgresOptions = {}): Promise<PostgresServer> {
  const programs = options.programs ?? (await findPrograms());
  const password = randomBytes(12).toString('hex');
  const dir = await mkdtemp(join(tmpdir(), 'postgres-'));
  const remove = (): Promise<void> => rm(dir, { recursive: true, force: true });
  const launch = (port: number): Promise<ChildProcess> =>
    spawnPostgres(programs, join(dir, 'data'), port, options);

  let port: number;
  let child: ChildProcess;
  try {
    await initialise(programs, dir, password);
    [port, child] = await onFreePort(launch);
  } catch (error) {
    await remove();
    throw error;
  }

  const restart = async (): Promise<void> => {
    await end(child, 'SIGINT');
    child = await launch(port);
  };
  return {
    url: `postgres://postgres:${password}@${LOOPBACK}:${port}/postgres`,
    host: LOOPBACK,
    port,
    password,
    run: (program, args, input) => runProgram(programs, program, args, input),
    kill: () => end(child, 'SIGQUIT'),
    restart,
    async requireTls(cert, key): Promise<void> {
      await configureTls(programs, join(dir, 'data'), cert, key);
      await restart();
    },
    async stop(): Promise<void> {
      await end(child, 'SIGQUIT');
      await remove();
    },
  };
}

async function runProgram(
  { folder, options }: Programs,
  program: string,
  args: string[],
  input = '',
): Promise<string> {
  const running = promisify(execFile)(join(folder, program), args, {
    ...options,
    maxBuffer: 2 ** 28,
  });
  running.child.stdin!.on('error', () => undefined).end(input);
  return (await running).stdout;
}

async function initialise(programs: Programs, dir: string, password: string): Promise<void> {
  const { uid, gid } = programs.options;
  const passwordFile = join(dir, 'password');
  await writeFile(passwordFile, password, { mode: 0o644 });
  if (uid !== undefined) await chown(dir, uid, gid!);
  await runProgram(programs, 'initdb', [
    `--pgdata=${join(dir, 'data')}`,
    '--username=postgres',
    `--pwfile=${passwordFile}`,
    '--auth=scram-sha-256',
    '--encoding=UTF8',
    '--no-locale',
    '--no-sync',
  ]);
}

async function configureTls(
  { options: { uid, gid } }: Programs,
  data: string,
  cert: Buffer,
  key: Buffer,
): Promise<void> {
  await writeFile(join(data, 'server.crt'), cert, { mode: 0o644 });
  await writeFile(join(data, 'server.key'), key, { mode: 0o600 });
  if (uid !== undefined) await chown(join(data, 'server.key'), uid, gid!);
  await writeFile(join(data, 'pg_hba.conf'), 'hostssl all all all scram-sha-256\n');
  await appendFile(join(data, 'postgresql.conf'), 'ssl = on\n');
}

function spawnPostgres(
  programs: Programs,
  data: string,
  port: number,
  { settings, detached = false }: StartPostgresOptions,
): Promise<ChildProcess> {
  const all = {
    listen_addresses: LOOPBACK,
    port,
    unix_socket_directories: '',
    fsync: 'off',
    jit: 'off',
    ...settings,
  };
  const args = [
    '-D',
    data,
    ...Object.entries(all).flatMap(([name, value]) => ['-c', `${name}=${value}`]),
  ];
  const child = spawn(join(programs.folder, 'postgres'), args, {
    ...programs.options,
    stdio: ['ignore', 'ignore', 'pipe'],
    detached,
  });
  return whenReady(child, 'ready to accept connections', `Postgres did not start on port ${port}`);
}
