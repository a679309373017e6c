import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { findBinary } from '../../tools/redis/find-binary.js';
import { startRedis } from '../../tools/redis/index.js';

let folder;
beforeEach(async () => void (folder = await mkdtemp(join(tmpdir(), 'programs-'))));
afterEach(() => rm(folder, { recursive: true }));

const install = (name, script = '') =>
  writeFile(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });

async function ask(url, ...command) {
  const client = new Redis(url);
  try {
    return await client.call(...command);
  } finally {
    await client.quit();
  }
}

test('a server with AOF keeps its port and its data through a kill, and stop() leaves nothing', async () => {
  const server = await startRedis({ aof: true });
  try {
    await ask(server.url, 'SET', 'kept', 'yes');
    await server.kill();
    await server.restart();
    expect(await ask(server.url, 'GET', 'kept')).toBe('yes');
  } finally {
    await server.stop();
  }
  expect(() => process.kill(server.pid, 0)).toThrow('ESRCH');
  expect(existsSync(server.dir)).toBe(false);
});

test('a port that another server holds is an error, not a shared server', async () => {
  const first = await startRedis();
  try {
    await expect(startRedis({ port: first.port })).rejects.toThrow(/already in use/);
  } finally {
    await first.stop();
  }
});

test('redis-server comes before valkey-server, and REDIS_SERVER_BIN before both', async () => {
  const found = async (env) => (await findBinary(folder, { PATH: folder, ...env })).path;
  await install('valkey-server');
  expect(await found({})).toBe(join(folder, 'valkey-server'));
  await install('redis-server');
  expect(await found({})).toBe(join(folder, 'redis-server'));
  expect(await found({ REDIS_SERVER_BIN: 'valkey-server' })).toBe(join(folder, 'valkey-server'));
  await expect(found({ REDIS_SERVER_BIN: 'missing' })).rejects.toThrow(/REDIS_SERVER_BIN/);
});

test.each([
  ['dnf', 'sudo dnf install valkey'],
  ['apt-get', 'sudo apt-get install redis-server'],
])('where %s gets no server, the error has the install command', async (name, command) => {
  jest.spyOn(console, 'error').mockImplementation(() => {});
  await install(name, 'exit 1');
  await expect(findBinary(folder, { PATH: folder })).rejects.toThrow(
    process.platform === 'darwin' ? 'brew install redis' : command,
  );
});
