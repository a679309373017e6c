import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from '@jest/globals';
import { StreamBatchHandler } from 'nestjs-redis-messaging';
import { decline, range, recorder } from '../support/handlers.js';
import { monitor } from '../support/monitor.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const MIB = 2 ** 20;
const figure = async (redis, section, name) =>
  Number(new RegExp(`${name}[:=](\\d+)`).exec(await redis.info(section))?.[1] ?? 0);

scenario.ownServer(
  'what steps write grows with their size, and a retry gets them all',
  async (t) => {
    const { url } = await t.server({ aof: true, args: ['--auto-aof-rewrite-percentage', '0'] });
    const redis = t.client(url);
    let performed = 0;
    const results = [];
    const handler = t.handler({ backoff: 0 }, async (_, ctx) => {
      for (const n of range(1000)) {
        const result = await ctx.step(`step ${n}`, () => `${performed++}`.padEnd(1024));
        if (ctx.attempt === 2) results.push(Number(result));
      }
      if (ctx.attempt === 1) decline();
    });
    const app = await t.boot([handler], { connection: url });
    await app.streams.add(t.stream, 'order');
    await until(() => results.length === 1000, 40_000);

    expect(results).toEqual(range(1000));
    expect(await figure(redis, 'persistence', 'aof_current_size')).toBeLessThan(4 * MIB);
    await until(async () => !(await redis.exists(`{${t.stream}}:history:${GROUP}`)));
  },
);

scenario('many steps go with their dead letter, and leave nothing behind', async (t) => {
  let performed = 0;
  const handler = t.handler({ retries: 0 }, async (_, ctx) => {
    for (const n of range(40)) await ctx.step(`step ${n}`, () => `${performed++}`.padEnd(1024));
    if (handler.calls.length === 1) decline();
  });
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 'order');
  await app.untilDeadLetters(t.stream, 1);
  expect(await t.redis.exists(`{${t.stream}}:history:${GROUP}`)).toBe(0);
  await app.admin.redrive(t.stream);
  await until(
    async () =>
      (await app.admin.describe(t.stream)).groups[0].finished === 1 && handler.calls.length === 2,
  );
  expect(performed).toBe(40);
});

scenario.ownServer(
  'large messages that follow small ones arrive whole and in order, a few at a time',
  async (t) => {
    const { url } = await t.server();
    const sender = await t.boot([], { connection: url });
    await sender.addAll(
      t.stream,
      range(2000).map((n) => ({ n })),
    );
    const filler = 'x'.repeat(2 * MIB);
    for (const n of range(40)) await sender.streams.add(t.stream, { n: 2000 + n, filler });

    const seen = [];
    const redis = t.client(url);
    let mostHeld = 0;
    await sender.streams.consume(t.stream, { group: GROUP }, async ({ n, filler: got }) => {
      seen.push(got === undefined || got === filler ? n : 'damaged');
      if (n < 2010) return;
      const owners = await redis.xpending(t.stream, GROUP, '-', '+', 100);
      mostHeld = Math.max(mostHeld, owners.filter(([, owner]) => owner !== '_released').length);
    });
    await until(() => seen.length === 2040, 40_000);
    expect(seen).toEqual(range(2040));
    expect(mostHeld).toBeLessThanOrEqual(16);
  },
);

scenario('a batch of large messages starts early', async (t) => {
  const sender = await t.boot();
  for (const _ of range(12)) await sender.streams.add(t.stream, 'x'.repeat(4 * MIB));
  const handler = recorder(StreamBatchHandler(t.stream, { group: GROUP, wait: '1h' }));
  await t.boot([handler]);
  await until(() => handler.calls.length === 3);
  expect(handler.payloads.map(({ length }) => length)).toEqual([4, 4, 4]);
});

scenario.ownServer(
  'S15: a backlog that fails stays within twice maxmemory, and runs once mended',
  async (t) => {
    const { url } = await t.server();
    const redis = t.client(url);
    const app = await t.boot([], { connection: url });
    await app.addAll(
      t.stream,
      range(10_000).map((n) => `${n}`.padEnd(500)),
    );
    // Redis 8.8 would reach this limit before it had taken the backlog.
    await redis.config('SET', 'maxmemory', '8mb');
    let isBroken = true;
    let [done, failed] = [0, 0];
    const options = { group: GROUP, concurrency: 20, retries: 1000, backoff: 1500 };
    await app.streams.consume(t.stream, options, () => (isBroken ? (failed++, decline()) : done++));

    const waiting = async () => (await app.groupStats(t.stream, GROUP)).retrying;
    await until(async () => (await waiting()) > 0 && failed > 2 * (await waiting()), 30_000);
    expect(await figure(redis, 'memory', 'used_memory_peak')).toBeLessThan(16 * MIB);
    isBroken = false;
    await until(() => done === 10_000);
  },
);

scenario.ownServer('the lag of a group that began in mid-stream is counted once', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const app = await t.boot([], { connection: url });
  const ids = await app.addAll(t.stream, range(20_000));
  await redis.xgroup('CREATE', t.stream, GROUP, ids[99]);
  expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ lag: 19_900 });

  await redis.config('RESETSTAT');
  await app.streams.add(t.stream, 'more');
  expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ lag: 19_901 });
  expect(await figure(redis, 'commandstats', 'cmdstat_xrange:calls')).toBeLessThan(1000);
});

scenario.ownServer('an ordered replay looks once at each message that waits', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const gate = t.gate();
  const handler = t.handler({ ordered: true, concurrency: 2 }, (n) => n === 0 && gate.opened);
  const app = await t.boot([handler], { connection: url });
  await app.streams.add(t.stream, 'first', { key: 'other' });
  await Promise.all(range(3000).map((n) => app.streams.add(t.stream, n, { key: 'one' })));
  await until(async () => (await redis.xpending(t.stream, GROUP))[0] === 3000);

  let rowsAsked = 0;
  await redis.xgroup('SETID', t.stream, GROUP, '0');
  await monitor(t, redis.options, ([name, , , from, , count]) => {
    if (name === 'XPENDING' && from.startsWith('(')) rowsAsked += Number(count);
  });
  await app.streams.add(t.stream, 'last', { key: 'other' });
  await until(() => handler.payloads.includes('last'));
  expect(handler.payloads).toEqual(['first', 0, 'first', 'last']);
  expect(rowsAsked).toBeLessThan(2 * 3000);
});

scenario.ownServer('a busy stream is trimmed each second, beside 10,000 quiet ones', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const retention = { 'quiet:*': { maxAge: '1d' }, busy: { maxLength: 1 } };
  const app = await t.boot([], { connection: url, retention });
  await app.streams.consume('busy', { group: GROUP }, () => {});
  await Promise.all(range(10_000).map((n) => app.streams.add(`quiet:${n}`, n)));
  for (const _ of range(3)) {
    await app.addAll('busy', range(10));
    await until(async () => (await redis.xlen('busy')) === 1);
  }
});

scenario("one publish to many watchers loads 16 at a time, and holds up no other's", async (t) => {
  const app = await t.boot();
  const gate = t.gate();
  let [loads, running, most] = [0, 0, 0];
  const load = async () => {
    if (++loads <= 500) return 'first';
    most = Math.max(most, ++running);
    await gate.opened;
    running--;
    return 'second';
  };
  // A watcher whose subscription takes over a second to confirm loads twice at the start.
  for (const channel of [t.channel, `${t.channel}:lone`])
    await new Promise((onSubscribed) => t.collect(app.pubsub.observe(channel, { onSubscribed })));
  const crowd = range(500).map(() => t.collect(app.pubsub.watch(t.channel, load)));
  const lone = t.collect(app.pubsub.watch(`${t.channel}:lone`, () => 'value'));
  await until(() => loads === 500 && lone.length === 1);
  await app.pubsub.publish(t.channel, 'look again');
  await app.pubsub.publish(`${t.channel}:lone`, 'look again');
  await until(() => lone.length === 2);

  gate.open();
  await until(() => crowd.every((values) => values.at(-1) === 'second'));
  expect(most).toBe(16);
});

scenario.ownServer('in an outage, adds are refused before they fill a small heap', async (t) => {
  const server = await t.server();
  const entry = join(process.env.TEST_WORKER_BUILD, 'libs/redis-messaging/src/index.js');
  const args = ['--max-old-space-size=256', 'test/consumer/flooding-app.mjs', entry, server.url];
  const app = promisify(execFile)(process.execPath, args, { timeout: 40_000 });
  await once(app.child.stdout, 'data');
  await server.kill();
  app.child.stdin.end();
  expect((await app).stdout).toMatch(/not-sent: .* MiB of writes are already waiting/);
});
