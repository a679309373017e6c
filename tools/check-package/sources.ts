import { existsSync } from 'node:fs';
import { cp, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { run } from './run.js';

const ALLOWED = /^(package\.json|README\.md|CHANGELOG\.md|LICENSE|dist\/(esm|cjs)\/.+)$/;
const NOT_LIBRARY = /[.-](spec|test)\.|\/(apps|shop|bench|test|tools)\//;

/** Packs the checkout into an empty folder, and resolves to the tarball's path. */
export async function pack(folder: string): Promise<string> {
  await run('npm', ['pack', '--pack-destination', folder]);
  const [tarball] = await readdir(folder);
  return join(folder, tarball!);
}

/** Throws if the tarball holds a sample, a test, a benchmark or any other stray file. */
export async function checkContents(tarball: string): Promise<void> {
  const strays = (await run('tar', ['-tzf', tarball]))
    .trim()
    .split('\n')
    .map((path) => path.replace(/^package\//, ''))
    .filter((path) => !ALLOWED.test(path) || NOT_LIBRARY.test(path));
  if (strays.length > 0) throw new Error(`The tarball must not hold:\n${strays.join('\n')}`);
}

/** Resolves to the git URL of a copy of the work tree, so that uncommitted changes count too. */
export async function commitWorkTree(folder: string): Promise<string> {
  const files = await run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of files.split('\0').filter(existsSync)) await cp(file, join(folder, file));

  const settings = ['user.name=check', 'user.email=check@example.com', 'commit.gpgSign=false'];
  const git = (...args: string[]): Promise<string> =>
    run('git', [...settings.flatMap((setting) => ['-c', setting]), ...args], { cwd: folder });
  await git('init');
  await git('add', '.');
  await git('commit', '--message', 'Copy the work tree');
  return `git+${pathToFileURL(folder).href}`;
}
