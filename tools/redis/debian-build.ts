import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { ServerBinary } from '../../libs/redis-messaging/src/testing/spawn-server.js';
import { libraryEnv, unpackPackages } from '../debian-packages.js';

/** `redis-server` is only a link into `redis-tools`. The rest is what a slim system lacks. */
const PACKAGES = ['redis-server', 'redis-tools', 'libjemalloc2', 'liblzf1', 'libatomic1'];

/** The system's own Redis, unpacked under `cacheDir`. */
export async function unpackDebianBuild(
  cacheDir: string,
  env: NodeJS.ProcessEnv,
): Promise<ServerBinary> {
  const root = join(cacheDir, `redis-${process.arch}`);
  await unpackPackages(root, env, {
    packages: () => PACKAGES,
    check(unpacked) {
      const binary = binaryIn(unpacked);
      return promisify(execFile)(binary.path, ['--version'], { env: { ...env, ...binary.env } });
    },
  });
  return binaryIn(root);
}

function binaryIn(root: string): ServerBinary {
  return { path: join(root, 'usr/bin/redis-server'), env: libraryEnv(root) };
}
