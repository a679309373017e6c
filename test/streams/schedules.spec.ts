import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { defineStream } from 'nestjs-redis-messaging';
import { z } from 'zod';
import { breakableRedis } from '../support/breakable-redis.js';
import { decline, range, sorted } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

/** Apps of one prefix share a schedule index, so each test takes a prefix of its own. */
function setUp(t) {
  const module = { prefix: `${t.id}:` };
  const key = module.prefix + t.stream;
  return {
    module,
    key,
    boot: (providers = []) => t.boot(providers, module),
    stored: async () =>
      (await t.redis.xrange(key, '-', '+')).map(([, fields]) => JSON.parse(fields[1])),
    indexEmpty: () =>
      until(async () => !(await t.redis.exists(`${module.prefix}redis-messaging:timetable`))),
  };
}

scenario('messages enter when due, never before, with their key and headers', async (t) => {
  const Handler = t.handler();
  const app = await setUp(t).boot([Handler]);
  const start = Date.now();
  await Promise.all([
    app.streams.schedule(t.stream, 600, { delay: '600ms', key: 'k', headers: { trace: 'x' } }),
    app.streams.schedule(t.stream, 400, { at: new Date(start + 400) }),
    app.streams.schedule(t.stream, 300, { at: new Date(start + 300).toISOString() }),
    app.streams.schedule(t.stream, 200, { at: start + 200 }),
    app.streams.schedule(t.stream, 0, { at: start - 60_000 }),
  ]);
  await until(() => Handler.calls.length === 5, 8000);

  expect(Handler.payloads).toEqual([0, 200, 300, 400, 600]);
  for (const { payload, ctx } of Handler.calls)
    expect(ctx.timestamp.getTime()).toBeGreaterThanOrEqual(start + payload);
  expect(Handler.calls[4].ctx).toMatchObject({ key: 'k', headers: { trace: 'x' } });
});

scenario(
  'a due message enters once, in order, though several processes reach for it',
  async (t) => {
    const { boot, stored, indexEmpty } = setUp(t);
    const sender = await boot();
    const at = Date.now() + 1500;
    await Promise.all(range(1200).map((n) => sender.streams.schedule(t.stream, n, { at })));
    await Promise.all(range(3).map(() => boot()));
    await indexEmpty();

    expect(await stored()).toEqual(range(1200));
  },
);

scenario('messages of one time keep their order with an async schema', async (t) => {
  const { boot, stored, indexEmpty } = setUp(t);
  const app = await boot();
  const Orders = defineStream(t.stream, {
    schema: z.number().refine(async (n) => sleep(n % 2 ? 0 : 20, true)),
  });
  const at = Date.now() + 500;
  await Promise.all(range(6).map((n) => app.streams.schedule(Orders, n, { at })));
  await indexEmpty();

  expect(await stored()).toEqual(range(6));
});

scenario('a message that fell due while every process was down enters once', async (t) => {
  const { boot, module, stored, indexEmpty } = setUp(t);
  const sender = await boot();
  const at = Date.now() + 2000;
  await Promise.all(range(20).map((n) => sender.streams.schedule(t.stream, n, { at })));
  await sender.close();
  expect(await stored()).toEqual([]);
  await until(() => Date.now() > at);
  const workers = await Promise.all([t.worker({ module }), t.worker({ module })]);
  const ran = () => workers.flatMap(({ calls }) => calls.map(({ payload }) => payload));
  await indexEmpty();
  await until(() => ran().length >= 20);

  expect(await stored()).toEqual(range(20));
  expect(sorted(ran())).toEqual(range(20));
});

for (const [moment, request] of [
  ['booking', /timetable[^]*orders/],
  ['storing', /parcel/],
  ['moving', /\$1\r\n2\r\n\$\d+\r\n\S+orders\r\n\$\d+\r\n\S+:scheduled/],
] as const) {
  scenario.ownServer(
    `a reply lost while ${moment} a message neither doubles nor loses it`,
    async (t) => {
      const { proxy, redis, stored } = await breakableRedis(t);
      const app = await t.boot([], { connection: proxy.url });
      const enter = async (payload) => {
        await app.streams.schedule(t.stream, payload, { delay: 50 });
        await until(async () => (await lastingKeys(redis)).join() === t.stream);
      };
      await enter('loads the scripts');
      const cut = proxy.cutBeforeReply(request);
      await enter('parcel');
      await cut;

      expect(await stored()).toEqual(['loads the scripts', 'parcel']);
    },
  );
}

scenario.ownServer('cancel says whether it was in time, and leaves nothing behind', async (t) => {
  const { server, redis, stored } = await breakableRedis(t);
  const { streams } = await t.boot([], { connection: server.url });
  const waiting = await streams.schedule(t.stream, 'cancelled', { delay: '1h', dedupeKey: 'k' });
  expect(await streams.schedule(t.stream, 'repeat', { delay: '1h', dedupeKey: 'k' })).toBe(waiting);
  const due = await streams.schedule(t.stream, 'due', { delay: 0 });
  await until(() => redis.xlen(t.stream));

  expect(await streams.cancel(t.stream, due)).toBe(false);
  expect(await streams.cancel('another', waiting)).toBe(false);
  expect(await streams.cancel(t.stream, waiting)).toBe(true);
  expect(await streams.cancel(t.stream, waiting)).toBe(false);
  expect(await stored()).toEqual(['due']);
  await until(async () => (await lastingKeys(redis)).join() === t.stream);
});

scenario('a message that races its cancel either enters or is cancelled', async (t) => {
  const { boot, stored, indexEmpty } = setUp(t);
  const { streams } = await boot();
  const cancelled = await Promise.all(
    range(100).map(async (n) => {
      const id = await streams.schedule(t.stream, n, { delay: 50 });
      await sleep(n);
      return streams.cancel(t.stream, id);
    }),
  );
  await indexEmpty();

  expect(sorted(await stored())).toEqual(range(100).filter((n) => !cancelled[n]));
});

scenario('a cancelled message frees its dedupeKey', async (t) => {
  const { boot, stored, indexEmpty } = setUp(t);
  const { streams } = await boot();
  await streams.cancel(
    t.stream,
    await streams.schedule(t.stream, 'old', { delay: '1h', dedupeKey: 'k' }),
  );
  await streams.schedule(t.stream, 'new', { delay: 0, dedupeKey: 'k' });
  await indexEmpty();

  expect(await stored()).toEqual(['new']);
});

scenario('a retry with the same dedupeKey delivers an entry that lost its row', async (t) => {
  const { boot, stored } = setUp(t);
  const { streams } = await boot();
  const id = await streams.schedule(t.stream, 'first', { delay: '1h', dedupeKey: 'k' });
  expect(await t.redis.del(`${t.id}:redis-messaging:timetable`)).toBe(1);

  expect(await streams.schedule(t.stream, 'again', { delay: 0, dedupeKey: 'k' })).toBe(id);
  await until(async () => (await stored()).length > 0);
  expect(await stored()).toEqual(['first']);
});

scenario('a stream that refuses entries keeps its message, and holds up no other', async (t) => {
  const { boot, key, stored, indexEmpty } = setUp(t);
  const app = await boot();
  await t.redis.set(key, 'in the way');
  await app.streams.schedule(t.stream, 'kept', { delay: 0 });
  await app.streams.schedule(`${t.stream}2`, 'other', { delay: 0 });
  await until(async () => app.eventsOf('error').length && (await t.redis.xlen(`${key}2`)));
  await t.redis.del(key);
  await indexEmpty();

  expect(await stored()).toEqual(['kept']);
});

scenario('a bad time is refused by name', async (t) => {
  const { streams } = await setUp(t).boot();
  for (const [options, message] of [
    [undefined, 'either "delay" or "at"'],
    [{ delay: 1, at: new Date() }, 'either "delay" or "at"'],
    [{ delay: -1 }, '"delay"'],
    [{ delay: Infinity }, '"delay"'],
    [{ at: new Date(NaN) }, '"at"'],
    [{ at: 1_800_000_000 }, '"at"'],
    [{ at: '2030-01-01T10:00' }, '"at"'],
    [{ at: null }, '"at"'],
    [{ delay: 1, ttl: 0 }, '"ttl"'],
  ] as any[]) {
    await expect(streams.schedule(t.stream, 1, options)).rejects.toThrow(message);
  }
  await expect(streams.cancel(t.stream, undefined)).rejects.toThrow('the id');
});

scenario('a message past its ttl is acknowledged unrun, with an event', async (t) => {
  const sender = await t.boot();
  const id = await sender.streams.add(t.stream, 'stale', { ttl: 1 });
  await sender.streams.add(t.stream, 'fresh', { ttl: '1h' });
  await until(() => Date.now() > Number.parseInt(id) + 1000);
  const Handler = t.handler();
  const app = await t.boot([Handler]);
  await t.drained();

  expect(Handler.payloads).toEqual(['fresh']);
  expect(app.eventsOf('expired')).toMatchObject([{ id, stream: t.stream }]);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario("a scheduled message's ttl counts from when it is due", async (t) => {
  const { boot, key, indexEmpty } = setUp(t);
  const app = await boot();
  const at = Date.now() + 200;
  await app.streams.schedule(t.stream, 1, { at, ttl: '1m' });
  await indexEmpty();

  expect((await t.redis.xrange(key, '-', '+'))[0][1]).toEqual([
    '_payload',
    '1',
    '_expires',
    String(at + 60_000),
  ]);
});

scenario('ttl spares a message that has begun its steps', async (t) => {
  const Handler = t.handler({ backoff: '2s' }, async (_, { step, attempt }) => {
    await step('charge', () => 'receipt');
    if (attempt === 1) decline();
  });
  const app = await t.boot([Handler]);
  await app.streams.add(t.stream, 1, { ttl: '1500ms' });
  await t.drained();

  expect(Handler.calls).toHaveLength(2);
});

scenario('ttl spares a message that was redriven', async (t) => {
  const Handler = t.handler({ retries: 0 }, () => Handler.calls.length === 1 && decline());
  const app = await t.boot([Handler]);
  const id = await app.streams.add(t.stream, 1, { ttl: '1500ms' });
  await app.untilDeadLetters(t.stream, 1);
  await until(() => Date.now() > Number.parseInt(id) + 2000);
  await app.admin.redrive(t.stream);
  await until(() => Handler.calls.length + app.eventsOf('expired').length === 2);

  expect(Handler.calls).toHaveLength(2);
});

scenario('a message that was due in 1970 expires like any other', async (t) => {
  const app = await setUp(t).boot([t.handler({}, decline)]);
  await app.streams.schedule(t.stream, 1, { at: new Date(0), ttl: '1m' });
  await until(() => app.eventsOf('expired').length);

  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario.ownServer(
  "a Cluster master that is down holds up no other master's schedules",
  async (t) => {
    const cluster = await t.cluster({ nodeTimeout: 60_000, aof: false });
    const index = 'redis-messaging:timetable';
    const [healthy, tag] = [`{${index}}:orders`, '{a}'];
    const [up, down] = [await cluster.masterOf(healthy), await cluster.masterOf(tag)];
    expect(down).not.toBe(up);
    const stalled = range(8).map((n) => `${tag}:${n}`);

    const { streams } = await t.boot([], { connection: cluster.connection });
    await Promise.all(range(6000).map((n) => streams.schedule(stalled[n % 8], n, { delay: '1h' })));
    process.kill(down.pid, 'SIGSTOP');
    const thaw = () => void process.kill(down.pid, 'SIGCONT');
    t.defer(thaw);
    // They all fall due, each a millisecond before the one that was scheduled before it.
    const rows = (await cluster.ask(up, 'zrange', index, 0, -1)) as string[];
    await cluster.ask(up, 'zadd', index, ...rows.flatMap((row, n) => [1e12 - n, row]));
    for (const round of [1, 2]) {
      await streams.schedule(healthy, round, { delay: 0 });
      await until(async () => (await cluster.ask(up, 'xlen', healthy)) === round);
    }
    await streams.schedule(healthy, 'before them all', { at: new Date(0) });
    await until(async () => (await cluster.ask(up, 'xlen', healthy)) === 3);

    thaw();
    await until(async () => !(await cluster.ask(up, 'exists', index)));
    const entries = (await cluster.ask(down, 'xrange', stalled[0], '-', '+')) as [
      string,
      string[],
    ][];
    expect(entries.map(([, fields]) => Number(fields[1]))).toEqual(
      range(750).map((n) => 5992 - 8 * n),
    );
  },
);
