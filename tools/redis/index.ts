import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { onFreePort } from '../ports.js';
import { findBinary } from './find-binary.js';
import {
  LOOPBACK,
  type ServerBinary,
  type ServerProcess,
  type SpawnOptions,
  spawnServer,
} from '../../libs/redis-messaging/src/testing/spawn-server.js';

export { freePort } from '../ports.js';

export interface StartRedisOptions extends SpawnOptions {
  /** Where the data lives. Default: a temporary folder, which `stop()` removes. */
  dir?: string;
  /** Writes the append-only file, so that data survives a restart. Default: `false`. */
  aof?: boolean;
  /** The program to run. Default: `redisBinary()`. */
  binary?: ServerBinary;
}

export interface RedisServer {
  readonly url: string;
  readonly host: string;
  readonly port: number;
  readonly dir: string;
  readonly pid: number;
  /** Resolves once the present process is gone, for whatever reason. */
  readonly closed: Promise<void>;
  /** Ends the server as a crash would. The port and the folder stay for `restart()`. */
  kill(): Promise<void>;
  /** Starts it again on the same port and folder, after a clean stop if it still runs. */
  restart(): Promise<void>;
  /** Ends the server cleanly and for good. */
  stop(): Promise<void>;
}

/** The server program that `startRedis` runs. npm runs scripts from the project's root. */
export function redisBinary(): Promise<ServerBinary> {
  return findBinary(resolve('.cache'));
}

/** Starts a private, real server on loopback. `REDIS_SERVER_BIN` chooses the program. */
export async function startRedis(options: StartRedisOptions = {}): Promise<RedisServer> {
  const binary = options.binary ?? (await redisBinary());
  const dir = resolve(options.dir ?? (await mkdtemp(join(tmpdir(), 'redis-'))));
  await mkdir(dir, { recursive: true });
  const removeTemporaryDir = async (): Promise<void> => {
    if (options.dir === undefined) await rm(dir, { recursive: true, force: true });
  };

  const storage = ['--dir', dir, '--save', '', '--appendonly', options.aof ? 'yes' : 'no'];
  const spawnOptions = { ...options, args: [...storage, ...(options.args ?? [])] };
  const launch = (port: number): Promise<ServerProcess> =>
    spawnServer(binary, { ...spawnOptions, port });
  const starting = options.port
    ? launch(options.port)
    : onFreePort(launch).then(([, started]) => started);
  let server = await starting.catch(async (error: unknown) => {
    await removeTemporaryDir();
    throw error;
  });
  const { port } = server;

  return {
    url: `redis://${LOOPBACK}:${port}`,
    host: LOOPBACK,
    port,
    dir,
    get pid(): number {
      return server.pid;
    },
    get closed(): Promise<void> {
      return server.closed;
    },
    kill: () => server.end('SIGKILL'),
    async restart(): Promise<void> {
      await server.end('SIGTERM');
      server = await launch(port);
    },
    async stop(): Promise<void> {
      await server.end('SIGTERM');
      await removeTemporaryDir();
    },
  };
}
