import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { redisBinary } from './index.js';

/**
 * Writes a `redis-server` into `folder` that runs the project's server, and resolves to its path.
 * It is for code that looks for an installed server, since an unpacked one needs its own libraries.
 */
export async function writeLauncher(folder: string): Promise<string> {
  const { path, env = {} } = await redisBinary();
  const variables = Object.entries(env).map(([name, value]) => `export ${name}=${quoted(value!)}`);
  const script = ['#!/bin/sh', ...variables, `exec ${quoted(path)} "$@"`, ''].join('\n');
  const launcher = join(folder, 'redis-server');
  await mkdir(folder, { recursive: true });
  await writeFile(launcher, script, { mode: 0o755 });
  return launcher;
}

function quoted(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`;
}
