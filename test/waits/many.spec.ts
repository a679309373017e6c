import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { z } from 'zod';
import {
  BY_GROUP,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilFinished,
  untilSuspended,
} from '../support/flows.js';
import { decline, range, sorted } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

// These keep the event loop busy, so they are apart from the tests that go by the clock.
const scenario = scenarios();

scenario(
  'W4: a signal is set once, counts if it came first, and reaches every waiter in every group',
  async (t) => {
    const Packed = signalOf(t, 'packed', { schema: z.object({ at: z.coerce.date() }) });
    const got = [];
    const wait = async (id, ctx) =>
      void got.push([id, (await ctx.waitFor('packed', Packed.for(id), LONG)).at.getTime()]);
    const app = await t.boot([
      t.handler({ concurrency: 50 }, wait),
      t.handler({ group: 'audit', concurrency: 50 }, wait),
    ]);
    const signal = (id, at) => app.streams.signal(Packed.for(id), { at: new Date(at) });
    expect([await signal('early', 1), await signal('early', 2)]).toEqual([true, false]);
    await app.addAll(t.stream, ['early', ...range(600).map(() => 'many'), 'many2']);
    await untilSuspended(app, t.stream, 601);
    await signal('many', 3);
    await until(() => got.length === 1202);
    await untilSuspended(app, t.stream, 1);

    expect(new Set(got.map(String))).toEqual(new Set(['early,1', 'many,3']));
    await expect(app.streams.signal(Packed.for(1), { at: 'soon' })).rejects.toMatchObject({
      code: 'INVALID_PAYLOAD',
    });
    await expect(app.streams.signal(Packed, {})).rejects.toThrow('Packed.for(order.id)');
    expect(() => Packed.for(undefined)).toThrow('the id must be');
  },
);

scenario(
  'W4: a signal wakes a message in another process without waiting for its poll',
  async (t) => {
    const Packed = signalOf(t);
    const done = [];
    const worker = await t.boot([
      t.handler({}, async (n, ctx) => done.push(await ctx.waitFor('packed', Packed.for(n), LONG))),
    ]);
    const sender = await t.boot();
    await worker.addAll(t.stream, range(60));
    await untilSuspended(worker, t.stream, 60);
    // With a poll each second, these would outlast the test.
    for (const n of range(60)) {
      await sender.streams.signal(Packed.for(n));
      await until(() => done.length > n);
    }

    expect(done).toEqual(range(60).map(() => null));
  },
);

scenario('W4: signals that come just as their runs are being suspended are all seen', async (t) => {
  const Packed = signalOf(t);
  const done = new Set();
  const app = await t.boot([
    t.handler({ concurrency: 20 }, async (n, ctx) => {
      await ctx.step(
        'ask',
        () => void setTimeout(() => void app.streams.signal(Packed.for(n), n), n % 7),
      );
      done.add(await ctx.waitFor('packed', Packed.for(n), LONG));
    }),
  ]);
  await app.addAll(t.stream, range(400));
  await until(() => done.size === 400);
  await untilFinished(app, t.stream);

  expect(sorted([...done])).toEqual(range(400));
});

scenario.ownServer(
  'W3: suspended messages hold up no retention, outlast a lost index, and leave nothing',
  async (t) => {
    const server = await t.server();
    const redis = t.client(server.url);
    const Packed = signalOf(t);
    const done = [];
    const handler = t.handler({ concurrency: 100 }, async (n, ctx) => {
      await ctx.step('note', () => n);
      done.push([n, await ctx.waitFor('packed', Packed.for(n), LONG)]);
    });
    const app = await t.boot([handler], {
      connection: server.url,
      lease: 2000,
      retention: { [t.stream]: { maxAge: 1000 } },
    });
    await app.addAll(t.stream, range(2000));
    await until(async () => (await redis.xlen(t.stream)) === 0);
    await untilSuspended(app, t.stream, 2000);
    await redis.del(`{${t.stream}}:wakes:${GROUP}`);
    await Promise.all(range(2000).map((n) => app.streams.signal(Packed.for(n), n)));
    await until(() => done.length === 2000);
    await untilFinished(app, t.stream);

    expect(done.filter(([n, payload]) => n !== payload)).toEqual([]);
    await until(async () => String(await lastingKeys(redis)) === t.stream);
  },
);

scenario(
  'W1: a race between a step and a signal keeps its winner, however close it was',
  async (t) => {
    const [Packed, winners] = [signalOf(t), new Map()];
    const app = await t.boot([
      t.handler({ concurrency: 50, backoff: 0 }, async (n, ctx) => {
        const racers = [
          ctx.waitFor('packed', Packed.for(0), LONG),
          ctx.step('step', () => (n % 2 ? new Promise(setImmediate) : sleep(1)).then(() => 'step')),
        ];
        winners.set(n, [...(winners.get(n) ?? []), await Promise.race(racers)]);
        if (ctx.attempt === 1) decline();
      }),
    ]);
    await app.streams.signal(Packed.for(0), 'signal');
    await app.addAll(t.stream, range(400));
    await untilFinished(app, t.stream);

    expect([...winners.values()].filter((each) => new Set(each).size > 1)).toEqual([]);
  },
);

scenario.ownServer('a batch of signals notifies each group once', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const Packed = signalOf(t);
  const wait = (id, ctx) => ctx.waitFor('packed', Packed.for(id), LONG);
  const handlers = [t.handler({}, wait), t.handler({ group: 'audit' }, wait)];
  const worker = await t.boot(handlers, { connection: url });
  await worker.addAll(t.stream, range(20));
  for (const group of [GROUP, 'audit'])
    await until(async () => (await redis.hlen(`{${t.stream}}:suspended:${group}`)) === 20);
  await worker.close();

  const { streams } = await t.boot([], { connection: url });
  await redis.config('RESETSTAT');
  await Promise.all(range(30).map((id) => streams.signal(Packed.for(id), id, { keepFor: '1h' })));

  const stats = await redis.info('commandstats');
  expect(stats).toContain('cmdstat_rpush:calls=2,');
  expect(stats).toContain('cmdstat_xadd:calls=2,');
  expect(await redis.llen(`{${t.stream}}:signalled:audit`)).toBe(20);
  // Only a signal that has a waiter outlasts its keepFor.
  expect(await redis.pttl(`{${t.stream}}:signal:["packed","19"]`)).toBeGreaterThan(3_600_000);
  expect(await redis.pttl(`{${t.stream}}:signal:["packed","20"]`)).toBeLessThanOrEqual(3_600_000);
});

scenario('a parent gets the results of 60 children that it started side by side', async (t) => {
  const parent = t.handler({}, (_, ctx) =>
    Promise.all(range(60).map((n) => ctx.child(`part ${n}`, partsOf(t), n, BY_GROUP))),
  );
  const app = await t.boot([parent, partHandler(t, {}, (n) => n * 2)]);
  const job = await app.streams.submit(t.stream, 'order', BY_GROUP);
  expect(await job.result()).toEqual(range(60).map((n) => n * 2));
});

scenario.ownServer('a name of over 10,000 characters is refused before it is sent', async (t) => {
  const { url } = await t.server();
  const name = ':'.repeat(20_000_000);
  const handler = t.handler({}, (kind, ctx) =>
    kind === 'step' ? ctx.step(name, () => 1) : ctx.sleep(name, '1h'),
  );
  const app = await t.boot([handler], { connection: url });
  await app.addAll(t.stream, ['step', 'wait']);
  const letters = await app.untilDeadLetters(t.stream, 2);

  for (const { error } of letters) expect(error.message).toContain('at most 10000 characters');
  const [, bytes] = /total_net_input_bytes:(\d+)/.exec(await t.client(url).info('stats'));
  expect(Number(bytes)).toBeLessThan(name.length);
});
