import { afterEach, expect, jest, test } from '@jest/globals';
import { sleep } from '../../libs/redis-messaging/src/async/timers.js';
import { Connection } from '../../libs/redis-messaging/src/redis/connection.js';
import { startRedis } from '../../tools/redis/index.js';
import { startSentinel } from '../../tools/redis/sentinel.js';

// Fake timers belong to the whole file, so these tests run one at a time.
const cleanUps = [];

afterEach(async () => {
  jest.useRealTimers();
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

function open(options) {
  const causes = [];
  const connection = new Connection(options, {
    locate: () => options,
    up: () => undefined,
    down: (cause) => causes.push(cause),
    moved: () => undefined,
  });
  cleanUps.push(() => connection.close());
  return { connection, causes };
}

async function untilOnRealTimers(condition) {
  for (let tries = 0; !condition() && tries < 1000; tries++) await sleep(15);
  expect(condition()).toBe(true);
}

test('a connection opens, opens again and closes under fake timers', async () => {
  const server = await startRedis();
  cleanUps.push(() => server.stop());
  jest.useFakeTimers();

  const { connection, causes } = open({ host: server.host, port: server.port });
  await untilOnRealTimers(() => connection.isReady);
  await connection.call('client', ['KILL', 'TYPE', 'normal', 'SKIPME', 'no']);
  await untilOnRealTimers(() => causes.length > 0 && connection.isReady);
  expect(causes).toEqual(['the server closed the connection']);
  await connection.close();
});

test('a handshake that never completes is abandoned, and made again', async () => {
  const group = await startSentinel();
  cleanUps.push(() => group.stop());
  // ioredis's own client for a Sentinel never starts under these.
  jest.useFakeTimers();

  const limits = { connectTimeout: 500, socketTimeout: 500, sentinelCommandTimeout: 300 };
  const { connection, causes } = open({ ...group.connection, ...limits });
  await untilOnRealTimers(() => causes.length > 0);
  expect(causes[0]).toMatch(/handshake did not finish/);

  jest.useRealTimers();
  await untilOnRealTimers(() => connection.isReady);
});
