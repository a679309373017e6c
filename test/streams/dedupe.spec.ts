import { expect } from '@jest/globals';
import { defineSignal } from 'nestjs-redis-messaging';
import { SendArguments } from '../../libs/redis-messaging/src/producer/send-arguments.js';
import { SEND_RELAYED } from '../../libs/redis-messaging/src/redis/scripts.generated.js';
import { StreamKeys } from '../../libs/redis-messaging/src/wire/keys.js';
import { breakableRedis } from '../support/breakable-redis.js';
import { range } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario('a repeated key adds nothing and gives the first id, from any process', async (t) => {
  const apps = [await t.boot(), await t.boot()];
  const rounds = await Promise.all(
    apps.map(({ streams }) =>
      Promise.all(range(600).map((n) => streams.add(t.stream, n, { dedupeKey: n % 300 }))),
    ),
  );
  const ids = rounds[0].slice(0, 300);

  expect(new Set(ids).size).toBe(300);
  expect(rounds).toEqual([
    [...ids, ...ids],
    [...ids, ...ids],
  ]);
  expect(await apps[1].streams.add(t.stream, 'later', { dedupeKey: '7' })).toBe(ids[7]);
  expect(await t.redis.xlen(t.stream)).toBe(300);
});

scenario('writes with and without a key keep their order and their own ids', async (t) => {
  const Handler = t.handler();
  const app = await t.boot([Handler]);
  const keys = ['a', undefined, 'a', 'A', undefined, 'a b', '{a}'];
  const ids = await Promise.all(
    keys.map((dedupeKey, n) => app.streams.add(t.stream, n, { dedupeKey })),
  );
  await t.drained();

  expect(Handler.payloads).toEqual([0, 1, 3, 4, 5, 6]);
  expect(Handler.calls.map(({ ctx }) => ctx.id)).toEqual(ids.toSpliced(2, 1));
});

scenario('a key belongs to its stream and prefix', async (t) => {
  const [app, other] = [await t.boot(), await t.boot([], { prefix: 'other:' })];
  await app.streams.add(t.stream, 1, { dedupeKey: 'k' });
  await app.streams.add(`${t.stream}2`, 1, { dedupeKey: 'k' });
  await other.streams.add(t.stream, 1, { dedupeKey: 'k' });

  for (const key of [t.stream, `${t.stream}2`, `other:${t.stream}`])
    expect(await t.redis.xlen(key)).toBe(1);
});

scenario('a key is forgotten after dedupeFor, which repeats do not prolong', async (t) => {
  const app = await t.boot();
  const add = () => app.streams.add(t.stream, 1, { dedupeKey: 'k', dedupeFor: '300ms' });
  const first = await add();
  await until(async () => (await add()) !== first);

  const [before, after] = (await t.redis.xrange(t.stream, '-', '+')).map(([id]) =>
    Number.parseInt(id),
  );
  expect(after - before).toBeGreaterThanOrEqual(299);
});

scenario.ownServer('a lost reply adds no second entry, and a key lasts an hour', async (t) => {
  const { proxy, redis, stored } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url });
  await app.streams.add(t.stream, 'first');
  const cut = proxy.cutBeforeReply(/second/);
  const id = await app.streams.add(t.stream, 'second', { dedupeKey: 'k' });
  await cut;

  expect(await app.streams.add(t.stream, 'third', { dedupeKey: 'k' })).toBe(id);
  expect(await stored()).toEqual(['first', 'second']);
  expect(await redis.pttl(`{${t.stream}}:dedupe:add:k`)).toBeCloseTo(3_600_000, -5);
  expect(await lastingKeys(redis)).toEqual([t.stream]);
});

scenario('a write that Redis refuses does not use up its key', async (t) => {
  const app = await t.boot();
  await t.redis.set(t.stream, 'in the way');
  await expect(app.streams.add(t.stream, 1, { dedupeKey: 'k' })).rejects.toMatchObject({
    code: 'SEND_FAILED',
  });
  await t.redis.del(t.stream);
  await app.streams.add(t.stream, 1, { dedupeKey: 'k' });

  expect(await t.redis.xlen(t.stream)).toBe(1);
});

scenario('a bad key or life is refused by name', async (t) => {
  const app = await t.boot();
  for (const dedupeKey of ['', null, NaN, {}, 'x'.repeat(1025)] as any[]) {
    await expect(app.streams.add(t.stream, 1, { dedupeKey })).rejects.toThrow('"dedupeKey"');
  }
  for (const dedupeFor of [0, -1, 'soon', Infinity, 1e20] as any[]) {
    await expect(app.streams.add(t.stream, 1, { dedupeKey: 'k', dedupeFor })).rejects.toThrow(
      '"dedupeFor"',
    );
  }
  expect(await t.redis.exists(t.stream)).toBe(0);
});

scenario("a job's record lasts as long as its dedupeKey, and no longer", async (t) => {
  const Handler = t.handler({}, () => 'receipt');
  const { streams } = await t.boot([Handler]);
  const submit = (options) =>
    streams.submit(t.stream, 1, { group: GROUP, keepFor: 200, ...options });
  const [kept, ...others] = [
    await submit({ dedupeKey: 'long' }),
    await submit({ dedupeKey: 'short', dedupeFor: 400 }),
    await submit({}),
  ];
  for (const job of others) await until(async () => !(await job.status()));

  const again = await submit({ dedupeKey: 'long' });
  expect([again.id, await again.result()]).toEqual([kept.id, 'receipt']);
  expect(await t.redis.pttl(`{${t.stream}}:job:${kept.id}`)).toBeCloseTo(3_600_000, -5);
});

scenario('a key and a signal can last for a round number of milliseconds', async (t) => {
  const { streams } = await t.boot();
  await streams.add(t.stream, 1, { dedupeKey: 'k', dedupeFor: '1000d' });
  await streams.signal(defineSignal(t.stream, 'paid').for(1), 1, { keepFor: '125d' });

  expect(await t.redis.pttl(`{${t.stream}}:dedupe:add:k`)).toBeCloseTo(864e8, -5);
});

scenario.ownServer(
  'a relayed batch that Redis refuses has added none of its entries',
  async (t) => {
    const { url } = await t.server();
    const redis = t.client(url);
    const keys = new StreamKeys(t.stream, '');
    const entries = [
      { kind: 'add', fields: ['_payload', '1'], options: {} },
      { kind: 'signal', name: 'paid', payload: '1', keepFor: 1000 },
    ] as const;
    const { keys: names, args } = new SendArguments(
      keys,
      keys.receipt('r'),
      [1, Date.now() + 60_000],
      entries,
      0,
    );
    names.push(keys.receipt('revision'));
    const send = () => redis.eval(SEND_RELAYED.source, names.length, ...names, ...args, 1);

    await redis.set(keys.signal('paid'), 'in the way');
    await expect(send()).rejects.toThrow('WRONGTYPE');
    await redis.del(keys.signal('paid'));
    for (const command of ['set', 'pexpire']) {
      await redis.acl('SETUSER', 'default', '+@all', `-${command}`);
      await expect(send()).rejects.toThrow(/can't run this command|no permissions/);
    }
    expect(await redis.dbsize()).toBe(0);
  },
);

scenario('each operation of a mixed batch gets its own result', async (t) => {
  const { streams } = await t.boot();
  const Paid = defineSignal(t.stream, 'paid');
  const results = await Promise.all([
    streams.signal(Paid.for(1), 'first'),
    streams.signal(Paid.for(1), 'again'),
    streams.signal(Paid.for(2), 'brief', { keepFor: '1h' }),
    streams.add(t.stream, 'a', { dedupeKey: 'a' }),
    streams
      .submit(t.stream, 'b', { group: 'none', dedupeKey: 'b' })
      .catch((error) => error.message),
    streams.add(t.stream, 'plain'),
    streams.add(t.stream, 'c', { dedupeKey: 'c' }),
    streams.add(t.stream, 'a again', { dedupeKey: 'a' }),
    streams.signal(Paid.for(2), 'again'),
    streams.signal(Paid.for(3), 'first'),
  ]);

  const [a, plain, c] = (await t.redis.xrange(t.stream, '-', '+')).map(([id]) => id);
  const noGroup = expect.stringContaining('"none"');
  expect(results).toEqual([true, false, true, a, noGroup, plain, c, a, false, true]);
  const keys = new StreamKeys(t.stream, '');
  expect(await t.redis.get(keys.dedupe('add', 'c'))).toBe(c);
  expect(await t.redis.hget(keys.signal('["paid","1"]'), 'payload')).toBe('"first"');
  expect(await t.redis.pttl(keys.signal('["paid","2"]'))).toBeCloseTo(3_600_000, -5);
});
