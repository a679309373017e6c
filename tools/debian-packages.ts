import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);

/** Runs `apt-get` on private lists, and resolves to what it prints. */
export type Apt = (...args: string[]) => Promise<string>;

export interface Unpacking {
  /** Names the packages, once the lists are there. */
  packages(apt: Apt): readonly string[] | Promise<readonly string[]>;
  /** Throws unless the unpacked tree works. */
  check(root: string): Promise<unknown>;
}

/** Downloads the system's own packages and unpacks them into `root`, once and without root's rights. */
export async function unpackPackages(
  root: string,
  env: NodeJS.ProcessEnv,
  unpacking: Unpacking,
): Promise<void> {
  if (existsSync(root)) return;
  console.error(`A server is not on PATH. Unpacking the system's packages into ${root}`);
  await mkdir(dirname(root), { recursive: true });
  const work = await mkdtemp(join(dirname(root), 'unpacking-'));
  try {
    const unpacked = await download(work, env, unpacking);
    await unpacking.check(unpacked);
    // The rename publishes a whole, working tree or nothing. Of two racing processes, one wins.
    await rename(unpacked, root).catch((error: unknown) => {
      if (!existsSync(root)) throw error;
    });
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

/** What lets the programs in an unpacked tree find its libraries. */
export function libraryEnv(root: string): NodeJS.ProcessEnv {
  const folders = ['usr/lib', 'lib']
    .map((lib) => join(root, lib))
    .filter((lib) => existsSync(lib))
    .flatMap((lib) =>
      readdirSync(lib)
        .filter((name) => name.includes('-linux-'))
        .map((name) => join(lib, name)),
    );
  return { LD_LIBRARY_PATH: folders.join(delimiter) };
}

async function download(
  work: string,
  env: NodeJS.ProcessEnv,
  unpacking: Unpacking,
): Promise<string> {
  const options = { cwd: work, env };
  const privateState = ['-o', `Dir::State::Lists=${work}/lists`, '-o', `Dir::Cache=${work}/cache`];
  const apt: Apt = async (...args) =>
    (await run('apt-get', [...privateState, ...args], options)).stdout;
  await mkdir(join(work, 'lists/partial'), { recursive: true });
  await mkdir(join(work, 'cache/archives/partial'), { recursive: true });
  await apt('update');
  await apt('download', ...(await unpacking.packages(apt)));

  const unpacked = join(work, 'root');
  for (const file of await readdir(work)) {
    if (file.endsWith('.deb')) await run('dpkg-deb', ['--extract', file, unpacked], options);
  }
  return unpacked;
}
