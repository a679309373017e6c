import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { ServerBinary } from '../../libs/redis-messaging/src/testing/spawn-server.js';
import { type Apt, libraryEnv, unpackPackages } from '../debian-packages.js';

/** The system's own Redis, unpacked under `cacheDir`. */
export async function unpackDebianBuild(
  cacheDir: string,
  env: NodeJS.ProcessEnv,
): Promise<ServerBinary> {
  const root = join(cacheDir, `redis-${process.arch}`);
  await unpackPackages(root, env, {
    packages: neededPackages,
    check(unpacked) {
      const binary = binaryIn(unpacked);
      return promisify(execFile)(binary.path, ['--version'], { env: { ...env, ...binary.env } });
    },
  });
  return binaryIn(root);
}

/** `redis-server` is only a link into `redis-tools`. The rest is the libraries that this system lacks. */
async function neededPackages(apt: Apt): Promise<string[]> {
  const plan = await apt('install', '--simulate', '--no-install-recommends', 'redis-tools');
  const libraries = [...plan.matchAll(/^Inst (lib\S+)/gm)].map(([, name]) => name!);
  return ['redis-server', 'redis-tools', ...libraries];
}

function binaryIn(root: string): ServerBinary {
  return { path: join(root, 'usr/bin/redis-server'), env: libraryEnv(root) };
}
