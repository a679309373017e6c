import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { locate } from '../../libs/redis-messaging/src/testing/find-server.js';
import { redisBinary } from './index.js';

/**
 * Writes a `redis-server` into `folder` that runs the project's server, and resolves to its path.
 * It is for code that looks for an installed server, since an unpacked one needs its own libraries.
 * The server's `redis-cli`, if it has one, is written beside it.
 */
export async function writeLauncher(folder: string): Promise<string> {
  const { path, env = {} } = await redisBinary();
  const variables = Object.entries(env).map(([name, value]) => `export ${name}=${quoted(value!)}`);
  const write = (name: string, program: string): Promise<void> => {
    const script = ['#!/bin/sh', ...variables, `exec ${quoted(program)} "$@"`, ''].join('\n');
    return writeFile(join(folder, name), script, { mode: 0o755 });
  };
  const beside = { PATH: dirname(path) };
  const cli = locate('redis-cli', beside) ?? locate('valkey-cli', beside);
  await mkdir(folder, { recursive: true });
  await write('redis-server', path);
  if (cli) await write('redis-cli', cli);
  return join(folder, 'redis-server');
}

function quoted(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`;
}
