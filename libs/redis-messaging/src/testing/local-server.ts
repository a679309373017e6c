import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { RedisMessagingError } from '../errors.js';
import { findServer } from './find-server.js';
import { LOOPBACK, spawnServer } from './spawn-server.js';

export interface LocalServer {
  readonly url: string;
  stop(): Promise<void>;
}

/** Starts an empty server on loopback, which stores nothing. */
export async function startLocalServer(): Promise<LocalServer> {
  const path = findServer(process.env);
  if (!path) {
    throw new RedisMessagingError(
      'BOOT_FAILED',
      'TestMessaging found no redis-server or valkey-server on PATH. Install one, name one in REDIS_SERVER_BIN, or give start() the "url" of a running server.',
    );
  }
  // In any other folder, the server would load a dump.rdb that it found there.
  const dir = await mkdtemp(join(tmpdir(), 'redis-messaging-'));
  const removeDir = (): Promise<void> => rm(dir, { recursive: true, force: true });
  try {
    const server = await spawnServer({ path }, { args: ['--dir', dir, '--save', ''] });
    return {
      url: `redis://${LOOPBACK}:${server.port}`,
      stop: () => server.end('SIGKILL').then(removeDir),
    };
  } catch (error) {
    await removeDir();
    throw error;
  }
}
