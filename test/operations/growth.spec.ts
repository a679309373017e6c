import { expect } from '@jest/globals';
import { startCli } from '../support/cli.js';
import { range } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const LIMIT = 6 * 2 ** 20;
const ORDER = 'x'.repeat(20_000);

async function smallRedis(t, ...args) {
  const { url } = await t.server({ args: ['--maxmemory', String(LIMIT), ...args] });
  const redis = t.client(url);
  const fullness = async () => /used_memory:(\d+)/.exec(await redis.info('memory'))[1] / LIMIT;
  const fillTo = async (share, add) => {
    while ((await fullness()) < share) await add();
  };
  return { connection: url, redis, fullness, fillTo };
}

const naming = (t, stream = t.stream) => t.logged('warn', RegExp(`"${stream}" holds about`));

scenario.ownServer('a stream with no retention is named before a burst fills Redis', async (t) => {
  const { connection, redis, fullness } = await smallRedis(t);
  const small = `${t.id}-small`;
  const app = await t.boot([t.handler()], { connection });
  await app.streams.add(small, 'order');

  let added = 0;
  for (; naming(t).length === 0; added++) await app.streams.add(t.stream, ORDER);
  // Redis 8 counts its scripts too, so the number of entries doesn't say how full it is.
  expect(await fullness()).toBeGreaterThan(0.45);
  for (const stream of [small, ...Array(30).fill(t.stream)]) await app.streams.add(stream, ORDER);

  expect(naming(t)).toMatchObject([{ text: expect.stringMatching(/of its 6\.0 MB.*"retention"/) }]);
  expect(naming(t, small)).toEqual([]);
  expect(await redis.xlen(t.stream)).toBe(added + 30);
});

scenario.ownServer('a consumer names a stream that another program fills', async (t) => {
  const { connection, redis, fillTo } = await smallRedis(t);
  await t.boot([t.handler()], { connection });

  await until(async () => {
    // A reply that the consumer has yet to read counts as used memory, so the level can fall again.
    await fillTo(0.65, () => redis.xadd(t.stream, '*', 'order', ORDER));
    return naming(t).length === 1;
  });
});

scenario.ownServer(
  'a Redis that is nearly full is warned of, whatever the retention',
  async (t) => {
    const { connection, fillTo } = await smallRedis(t);
    const app = await t.boot([], { connection, retention: { '*': { maxAge: '7d' } } });
    await fillTo(0.87, () => app.streams.add(t.stream, ORDER));

    await until(() => t.logged('warn', /of its 6\.0 MB.*doctor/).length === 1);
    expect(naming(t)).toEqual([]);
  },
);

scenario.ownServer('doctor names the stream at half full, with no MEMORY command', async (t) => {
  const { connection, redis, fillTo } = await smallRedis(t, '--rename-command', 'MEMORY', '');
  const { admin } = await t.boot([], { connection });
  const problems = async () =>
    (await admin.checkServers()).problems.filter(({ check }) => check !== 'persistence');
  const add = () => redis.xadd(t.stream, '*', 'order', ORDER);
  await redis.xadd(`${t.id}-small`, '*', 'order', 1);
  await fillTo(0.4, add);
  expect(await problems()).toEqual([]);

  await fillTo(0.6, add);
  const megabytes = ((await redis.xlen(t.stream)) * ORDER.length) / 2 ** 20;
  const { code, stdout } = await startCli(['doctor'], { REDIS_URL: connection }).ended;
  expect(code).toBe(5);
  expect(stdout).not.toContain('small');
  const [, size] = RegExp(`retention: "${t.stream}" holds about (.*?) MB`).exec(stdout);
  expect(Number(size)).toBeCloseTo(megabytes, 0);

  // One that has been trimmed is named only once Redis is nearly full.
  await redis.xtrim(t.stream, 'MAXLEN', (await redis.xlen(t.stream)) - 1);
  expect(await problems()).toEqual([]);
  await fillTo(0.87, add);
  expect(await problems()).toMatchObject([
    { check: 'memory', problem: expect.stringContaining(`largest streams: "${t.stream}"`) },
  ]);
});

scenario.ownServer("a stream's size is estimated whatever its ids are", async (t) => {
  const { connection, redis, fillTo } = await smallRedis(t);
  const { admin } = await t.boot([], { connection });
  const highest = 2n ** 64n - 1n;
  const ids = {
    'one-time': range(10).map((n) => `1-${n}`),
    highest: [...range(9).map((n) => `${n + 1}-0`), `${highest}-${highest}`],
  };
  for (const [stream, list] of Object.entries(ids))
    for (const id of list) await redis.xadd(stream, id, 'order', ORDER);
  await fillTo(0.6, () => redis.rpush('ballast', ORDER));

  const { problems, unchecked } = await admin.checkServers();
  expect(unchecked).toEqual([]);
  expect(problems.filter(({ problem }) => problem.includes('about 0.2 MB'))).toHaveLength(2);
});
