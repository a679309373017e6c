import { execFile } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { locate } from '../../libs/redis-messaging/src/testing/find-server.js';
import { type Apt, libraryEnv, unpackPackages } from '../debian-packages.js';

/** Where `postgres`, `initdb` and `pg_dump` are, and how to run them. */
export interface Programs {
  readonly folder: string;
  /** Options for `spawn`. Postgres refuses to run as root, so root runs it as `nobody`. */
  readonly options: { env: NodeJS.ProcessEnv; cwd: string; uid?: number; gid?: number };
}

const NOBODY = 65_534;
const IS_ROOT = process.getuid?.() === 0;
const ADVICE =
  'Found no postgres on PATH. Install it, as with "sudo apt-get install postgresql" or "brew install postgresql".';

/** The Postgres on `PATH` or in Debian's own folder, or else Debian's build, unpacked. */
export async function findPrograms(env: NodeJS.ProcessEnv = process.env): Promise<Programs> {
  const onPath = locate('postgres', env);
  const folder = onPath ? dirname(realpathSync(onPath)) : newestIn('/');
  if (folder) return { folder, options: optionsWith({}) };
  if (!locate('apt-get', env)) throw new Error(ADVICE);
  // `nobody` may not be able to reach the project's folder.
  return unpackDebianBuild(
    IS_ROOT ? '/var/cache/nestjs-redis-messaging' : resolve('.cache'),
    env,
  ).catch((cause: unknown) => {
    throw new Error(ADVICE, { cause });
  });
}

export async function unpackDebianBuild(
  cacheDir: string,
  env: NodeJS.ProcessEnv,
): Promise<Programs> {
  const root = join(cacheDir, `postgres-${process.arch}`);
  const programsIn = (tree: string): Programs => ({
    folder: newestIn(tree)!,
    options: optionsWith(libraryEnv(tree)),
  });
  await unpackPackages(root, env, {
    packages: missingPackages,
    check: (tree) =>
      promisify(execFile)(join(newestIn(tree)!, 'postgres'), ['--version'], {
        env: libraryEnv(tree),
      }),
  });
  return programsIn(root);
}

/** The server, its clients and the libraries that this system lacks. LLVM is only for the JIT. */
async function missingPackages(apt: Apt): Promise<string[]> {
  const plan = await apt('install', '--simulate', '--no-install-recommends', 'postgresql');
  const names = [...plan.matchAll(/^Inst (\S+)/gm)].map(([, name]) => name!);
  return names.filter((name) => /^(postgresql-(client-)?\d|lib(?!llvm|z3))/.test(name));
}

function newestIn(root: string): string | undefined {
  const versions = join(root, 'usr/lib/postgresql');
  if (!existsSync(versions)) return undefined;
  return readdirSync(versions)
    .sort((a, b) => Number(b) - Number(a))
    .map((version) => join(versions, version, 'bin'))
    .find((folder) => existsSync(join(folder, 'postgres')));
}

/** None of the user's `PG…` variables, which would point the programs at another server. */
export function optionsWith(env: NodeJS.ProcessEnv): Programs['options'] {
  return {
    env: { PATH: process.env.PATH, LC_ALL: 'C', ...env },
    cwd: tmpdir(),
    ...(IS_ROOT && { uid: NOBODY, gid: NOBODY }),
  };
}
