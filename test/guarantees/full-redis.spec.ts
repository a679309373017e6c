import { expect } from '@jest/globals';
import {
  BY_GROUP,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilSuspended,
} from '../support/flows.js';
import { range } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const MIB = 2 ** 20;

async function ownRedis(t) {
  const { url } = await t.server();
  const redis = t.client(url);
  // Redis 8 counts several MB of Lua in its memory, which must be a small share of the limit.
  await redis.setrange('ballast', 16 * MIB - 1024, 'x');
  const figure = async (name) => Number(new RegExp(`${name}:(\\d+)`).exec(await redis.info())[1]);
  /** Sets `maxmemory` just under what is in use. */
  const fill = async () => {
    const limit = (await figure('used_memory')) - MIB / 2;
    await redis.config('SET', 'maxmemory', limit);
    return limit;
  };
  const module = { connection: url, retention: { '*': { maxLength: 0 } } };
  return { redis, figure, fill, module };
}

const isAccepted = (sending) => sending.then(Boolean, () => false);

scenario.ownServer('S15: a Redis that is full of parents drains', async (t) => {
  const { figure, fill, module } = await ownRedis(t);
  const finished = [];
  const parent = t.handler({ concurrency: 10 }, async (_, ctx) => {
    await ctx.children('parts', partsOf(t), [1, 2], { ...BY_GROUP, keepFor: 100 });
    finished.push(ctx.id);
  });
  const handlers = [parent, partHandler(t, { concurrency: 10 }, (n) => n)];
  const sender = await t.boot(handlers, { ...module, consume: false });
  await sender.addAll(t.stream, Array(100).fill('x'.repeat(100_000)));
  const limit = await fill();

  await t.boot(handlers, module);
  // A busy machine stays over the ceiling for longer, and the pauses there grow to ten seconds.
  await until(() => finished.length === 100, 30_000);
  await until(() => isAccepted(sender.streams.add(t.stream, 'later')));
  await until(async () => (await figure('used_memory')) < limit);
});

scenario.ownServer('S15: a full Redis takes the signals that messages wait for', async (t) => {
  const { redis, fill, module } = await ownRedis(t);
  const [packed, got] = [signalOf(t), []];
  const handler = t.handler({ concurrency: 10 }, async ({ n }, ctx) => {
    got.push(await ctx.waitFor('packing', packed.for(n), LONG));
  });
  const app = await t.boot([handler], module);
  const orders = range(100).map((n) => ({ n, notes: 'x'.repeat(60_000) }));
  await app.addAll(t.stream, orders);
  await untilSuspended(app, t.stream, 100);
  await until(async () => (await redis.xlen(t.stream)) === 0);
  await redis.config('SET', 'maxmemory', 1);

  const refusal = { outcome: 'not-sent', message: expect.stringContaining('maxmemory') };
  expect(
    await Promise.allSettled([
      app.streams.signal(packed.for(0), 0),
      app.streams.add(t.stream, 'refused', { dedupeKey: 'once' }),
      app.streams.signal(packed.for('nobody')),
      app.streams.signal(packed.for(0), 'again'),
    ]),
  ).toMatchObject([{ value: true }, { reason: refusal }, { reason: refusal }, { value: false }]);
  expect(
    await Promise.allSettled([
      app.streams.submit(t.stream, 'refused', BY_GROUP),
      app.streams.signal(packed.for(0), 'again'),
    ]),
  ).toMatchObject([{ reason: refusal }, { value: false }]);

  await fill();
  await Promise.all(range(100).map((n) => app.streams.signal(packed.for(n), n)));
  await until(() => got.length === 100);
  expect(new Set(got)).toEqual(new Set(range(100)));
  await until(() => isAccepted(app.streams.signal(packed.for('nobody'))));
});

const GROWING = {
  'large results': () => 'x'.repeat(100_000),
  'messages that wait with large steps': async (_, ctx) => {
    await ctx.step('fetch', () => 'x'.repeat(100_000));
    await ctx.sleep('later', '1h');
  },
};

for (const [what, behave] of Object.entries(GROWING)) {
  scenario.ownServer(`S15: ${what} stay within twice maxmemory, and go on with room`, async (t) => {
    const { redis, figure, module } = await ownRedis(t);
    let lastRunAt = 0;
    const handler = t.handler({ concurrency: 3 }, (payload, ctx) => {
      lastRunAt = performance.now();
      return behave(payload, ctx);
    });
    const sender = await t.boot([handler], { ...module, consume: false });
    await Promise.all(range(250).map((n) => sender.streams.submit(t.stream, n, BY_GROUP)));
    await redis.config('SET', 'maxmemory', 20 * MIB);
    await t.boot([handler], module);

    await until(async () => (await figure('used_memory')) > 20 * MIB * 1.4);
    await until(() => performance.now() - lastRunAt > 500);
    expect(await figure('used_memory')).toBeLessThan(40 * MIB);
    await redis.config('SET', 'maxmemory', 0);
    await until(() => handler.calls.length === 250);
  });
}
