import { hash } from 'node:crypto';
import { expect } from '@jest/globals';
import {
  DeadLetterHandler,
  defineSignal,
  defineStream,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { deliver } from 'nestjs-redis-messaging/testing';
import { z } from 'zod';
import { compile } from '../support/app.js';
import { decline, range, recorder } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const types = {
  placed: z.object({ order: z.number() }),
  paid: z.object({ order: z.number(), cents: z.number() }),
};
const eventsOf = (t, options = {}) =>
  defineStream(t.stream, { types, key: (event) => event.order, ...options });
const on = (contract, options = {}, behave?) =>
  recorder(StreamHandler(contract, { group: GROUP, ...options }), behave);
const placed = (order) => ({ order });
const paid = (order) => ({ order, cents: 5 });
const typesKey = (t) => `{${t.stream}}:types:${GROUP}`;
const unknownKey = (t) => `{${t.stream}}:unknown-types:${GROUP}`;

/** Makes it ten minutes since the group first got an unknown type. */
async function endWaitFor(t, type) {
  await until(() => t.redis.zscore(unknownKey(t), hash('sha1', type)));
  await t.redis.zincrby(unknownKey(t), -600_000, hash('sha1', type));
}

scenario("T1: a key's order holds across the methods of a group", async (t) => {
  const Events = eventsOf(t);
  const seen = [];
  const app = await t.boot([
    on(Events.types.placed, { ordered: true, backoff: 20 }, async (_, { key, type, attempt }) => {
      if (attempt === 1) throw new Error('not yet');
      seen.push([key, type]);
    }),
    on(Events.types.paid, { concurrency: 8, backoff: '20ms' }, (_, { key, type }) =>
      seen.push([key, type]),
    ),
  ]);
  await Promise.all(
    range(20).flatMap((order) => [
      app.streams.add(Events.types.placed, placed(order)),
      app.streams.add(Events.types.paid, paid(order)),
    ]),
  );
  await until(() => seen.length === 40);

  for (const order of range(20))
    expect(seen.filter(([key]) => key === `${order}`).map(([, type]) => type)).toEqual([
      'placed',
      'paid',
    ]);
});

for (const options of [
  {},
  { ordered: true },
  { fair: true },
  { perKey: { rateLimit: { max: 2, per: '1h' } } },
  { rateLimit: { max: 2, per: '1h' } },
]) {
  scenario(
    `a type with no method is acknowledged unread, with ${JSON.stringify(options)}`,
    async (t) => {
      const Events = eventsOf(t);
      const handler = on(Events.types.paid, options);
      const app = await t.boot([handler]);
      await t.redis.xadd(t.stream, '*', '_payload', '{broken', '_type', 'placed', '_key', '1');
      await Promise.all(range(5).map(() => app.streams.add(Events.types.placed, placed(1))));
      await app.streams.add(Events.types.paid, paid(1));
      await until(() => handler.calls.length === 1);
      await t.drained();

      expect(handler.payloads).toEqual([paid(1)]);
      expect(app.events).toEqual([]);
    },
  );
}

scenario(
  'T2: a process leaves a type to one that has a method for it, and keeps the order',
  async (t) => {
    const Events = eventsOf(t);
    const seen = [];
    const note = (_, { type }) => seen.push(type);
    const newer = () => [
      on(Events.types.placed, { ordered: true }, note),
      on(Events.types.paid, {}, note),
    ];
    await (await t.boot(newer())).close();
    const old = await t.boot([on(Events.types.placed, { ordered: true, retries: 0 }, note)]);
    const id = await old.streams.add(Events.types.paid, paid(1));
    await old.streams.add(Events.types.placed, placed(1));
    await until(async () => (await t.redis.xpending(t.stream, GROUP, id, id, 1))[0]?.[3] >= 3);
    expect(seen).toEqual([]);

    await t.boot(newer());
    await t.drained();
    expect(seen).toEqual(['paid', 'placed']);
    expect(old.events).toEqual([]);
  },
);

scenario(
  'ten minutes after a method was last seen, its type is acknowledged, but no begun work is',
  async (t) => {
    const Events = eventsOf(t);
    const Go = defineSignal(Events, 'go');
    const first = await t.boot([
      on(Events.types.paid, {}, (_, ctx) => ctx.waitFor('go', Go.for(1), { timeout: '1h' })),
    ]);
    const waiting = await first.streams.add(Events.types.paid, paid(1));
    await until(async () => (await first.groupStats(t.stream, GROUP)).suspended === 1);
    await first.close();
    await t.redis.zincrby(typesKey(t), -600_000, 'paid');
    const app = await t.boot([on(Events.types.placed)]);
    await app.streams.signal(Go.for(1), null);
    await app.streams.add(Events.types.paid, paid(2));
    const job = await app.streams.submit(Events.types.paid, paid(3), { group: GROUP });

    await expect(job.result()).rejects.toThrow('no method for the type "paid"');
    const letters = await app.untilDeadLetters(t.stream, 2);
    await t.drained();
    expect(letters.map(({ messageId }) => messageId).toSorted()).toEqual([waiting, job.id]);
  },
);

for (const [knows, newer, runs] of [
  ['has a method for it', (Events) => [on(Events.types.placed), on(Events.types.paid)], 1],
  ['passes over it', (Events) => [on(Events.types.placed)], 0],
] as const) {
  scenario(`T3: a type that no worker has heard of waits for one that ${knows}`, async (t) => {
    const [Old, Events] = [eventsOf(t, { types: { placed: types.placed } }), eventsOf(t)];
    const old = await t.boot([on(Old.types.placed, { retries: 0 })]);
    const id = await old.streams.add(Events.types.paid, paid(1));
    await until(async () => (await t.redis.xpending(t.stream, GROUP, id, id, 1))[0]?.[3] >= 2);
    expect(t.logged('warn', /got the type "paid", which its contract lacks/)).toHaveLength(1);
    await old.close();

    const handlers = newer(Events);
    const app = await t.boot(handlers);
    await t.drained();
    expect(handlers.flatMap(({ calls }) => calls.map(({ ctx }) => ctx.attempt))).toEqual(
      range(runs).fill(1),
    );
    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
  });
}

for (const options of [{}, { ordered: true }, { fair: true }]) {
  scenario(
    `T3: an unknown type is waited for once, and then dead-lettered, with ${JSON.stringify(options)}`,
    async (t) => {
      const [Old, Events] = [eventsOf(t, { types: { placed: types.placed } }), eventsOf(t)];
      const old = await t.boot([on(Old.types.placed, options)]);
      await old.streams.add(Events.types.paid, paid(1));
      await endWaitFor(t, 'paid');
      await old.untilDeadLetters(t.stream, 1);
      await old.streams.add(Events.types.paid, paid(2));
      const letters = await old.untilDeadLetters(t.stream, 2);
      expect(letters.map(({ reason, type }) => [reason, type])).toEqual(
        range(2).fill(['invalid', 'paid']),
      );
      await old.close();

      const onPaid = on(Events.types.paid);
      const app = await t.boot([on(Events.types.placed, options), onPaid]);
      await app.admin.redrive(t.stream);
      await until(() => onPaid.calls.length === 2);
    },
  );
}

scenario('T3: a process that knows and ignores a type keeps the wait for it going', async (t) => {
  const since = Date.now() - 590_000;
  await t.redis.zadd(unknownKey(t), since, hash('sha1', 'paid'));
  await t.boot([on(eventsOf(t).types.placed)]);
  expect(Number(await t.redis.zscore(unknownKey(t), hash('sha1', 'paid')))).toBeGreaterThan(
    since + 500_000,
  );
});

scenario('T3: a contract with ignoreOtherTypes passes over the types that it lacks', async (t) => {
  const Some = eventsOf(t, { types: { placed: types.placed }, ignoreOtherTypes: true });
  const [one, whole] = [on(Some.types.placed), on(Some, { group: 'audit' })];
  const app = await t.boot([one, whole]);
  await app.streams.add(eventsOf(t).types.paid, paid(1));
  await app.streams.add(Some.types.placed, placed(1));
  await Promise.all([t.drained(), t.drained('audit')]);

  const replayed = [];
  for await (const { type } of app.streams.replay(Some)) replayed.push(type);
  expect([one.payloads, whole.payloads, replayed]).toEqual([[placed(1)], [placed(1)], ['placed']]);
  expect(app.events).toEqual([]);
});

scenario('a running process keeps saying which types it handles', async (t) => {
  await t.boot([on(eventsOf(t).types.paid)], { lease: 200 });
  await t.redis.del(typesKey(t));
  await until(async () => (await t.redis.zrange(typesKey(t), 0, -1)).includes('paid'));
  expect(await t.redis.pttl(typesKey(t))).toBeGreaterThan(0);
});

scenario(
  'a handler on the whole contract gets every type, and loses none that it does not know',
  async (t) => {
    const Events = eventsOf(t);
    const [whole, bare] = [on(Events), on(t.stream, { group: 'audit' })];
    const app = await t.boot([whole, bare]);
    await app.streams.add(Events.types.placed, placed(1));
    await app.streams.add(Events.types.paid, paid(1), { key: 'own' });
    await t.redis.xadd(t.stream, '*', '_payload', '{}', '_type', 'refunded');
    await endWaitFor(t, 'refunded');
    await t.redis.xadd(t.stream, '*', '_payload', '{"order":1}');
    await t.redis.xadd(t.stream, '*', '_payload', '{"order":1}', '_type', 'paid');
    const letters = await app.untilDeadLetters(t.stream, 3);
    await until(() => bare.calls.length === 5);

    expect(whole.calls.map(({ ctx }) => [ctx.type, ctx.key, ctx.headers])).toEqual([
      ['placed', '1', {}],
      ['paid', 'own', {}],
    ]);
    expect(bare.calls.map(({ ctx }) => ctx.type)).toEqual([
      'placed',
      'paid',
      'refunded',
      undefined,
      'paid',
    ]);
    expect(
      letters.map(({ reason, type, error }) => `${reason} ${type}: ${error.message}`).toSorted(),
    ).toEqual([
      expect.stringMatching(/^invalid paid: .*payload.cents/),
      expect.stringMatching(/^invalid refunded: The group has no method for the type "refunded"/),
      expect.stringMatching(/^invalid undefined: .*"defaultType"/),
    ]);
  },
);

scenario(
  "another program's field gives the type, and defaultType stands in for none",
  async (t) => {
    const Events = defineStream(t.stream, {
      types: ['in', 'out'],
      format: 'fields',
      typeField: 'event',
      defaultType: 'in',
    });
    const handler = on(Events);
    const app = await t.boot([handler]);
    await t.redis.xadd(t.stream, '*', 'event', 'out', 'door', 'a');
    await t.redis.xadd(t.stream, '*', 'door', 'b');
    await app.streams.add(Events.types.out, { door: 'c' });
    await app.streams.add(Events.types.out, { door: 'd', event: 'out' });
    await expect(app.streams.add(Events.types.out, { event: 'in' })).rejects.toThrow(
      'must be its type',
    );
    await until(() => handler.calls.length === 4);

    expect(handler.calls.map(({ payload, ctx }) => payload.door + ctx.type)).toEqual([
      'aout',
      'bin',
      'cout',
      'dout',
    ]);
  },
);

scenario('a flat payload keeps a member named _type where the stream has no types', async (t) => {
  const Flat = defineStream(t.stream, { format: 'fields' });
  const handler = on(Flat);
  await (await t.boot([handler])).streams.add(Flat, { _type: 'doc', id: 'a' });
  await until(() => handler.calls.length === 1);
  expect(handler.payloads).toEqual([{ _type: 'doc', id: 'a' }]);
});

scenario('batches, dead-letter handlers, schedules and children go by type too', async (t) => {
  const Events = eventsOf(t);
  const batch = recorder(StreamBatchHandler(Events.types.paid, { group: 'sums', wait: 0 }));
  const [lostPlaced, lostPaid] = [Events.types.placed, Events.types.paid].map((type) =>
    recorder(DeadLetterHandler(type, { group: GROUP })),
  );
  const child = on(Events.types.paid, { group: 'children' });
  const parent = on(Events.types.placed, { group: 'parents' }, (_, ctx) =>
    ctx.children('pay', Events.types.paid, [paid(7), paid(8)], { group: 'children' }),
  );
  const app = await t.boot([
    batch,
    on(Events, { retries: 0 }, decline),
    lostPlaced,
    lostPaid,
    child,
    parent,
  ]);
  await app.streams.schedule(Events.types.placed, placed(1), { delay: 10 });
  await until(
    () =>
      lostPaid.calls.length === 2 && child.calls.length === 2 && batch.payloads.flat().length === 2,
  );

  expect(batch.payloads.flat().map(({ payload }) => payload)).toEqual([paid(7), paid(8)]);
  expect(lostPlaced.payloads).toMatchObject([{ type: 'placed', key: '1' }]);
  const statuses = await Promise.all(
    child.calls.map(({ ctx }) => app.streams.job(Events, ctx.id).status()),
  );
  expect(statuses.map(({ key }) => key)).toEqual(['7', '8']);
});

scenario('a likely mistake gets an error that names the cause', async (t) => {
  const Events = eventsOf(t);
  const { placed: Placed, paid: Paid } = Events.types;
  for (const [handlers, cause] of [
    [[on(Placed, { retries: 1 }), on(Paid, { retries: 2 })], 'differ in "retries"'],
    [[on(Placed, { backoff: 1 }), on(Paid, { backoff: 2 })], 'differ in "backoff"'],
    [[on(Paid), on(Paid)], 'both for the type "paid"'],
    [[on(Placed), on(eventsOf(t, { typeField: 'kind' }).types.paid)], 'differ in "typeField"'],
    [[t.handler(), t.handler()], `one of the stream's "types"`],
  ]) {
    await expect(t.boot(handlers)).rejects.toThrow(cause);
  }
  const { streams } = await t.boot();
  await expect(streams.add(Events, paid(1))).rejects.toThrow('Contract.types.paid');
  await expect(streams.add(Paid, {})).rejects.toThrow('payload.order');
  await expect(
    streams.add(defineStream(t.stream, { key: (event) => event.id }), {}),
  ).rejects.toThrow('"key" function');
  await expect(streams.add(Paid, paid(1), { delay: '1s' })).rejects.toThrow('"schedule"');
  expect(await t.redis.exists(t.stream)).toBe(0);
  expect(() => eventsOf(t, { defaultType: 'Paid' })).toThrow('one of the types placed, paid');
  expect(() => defineStream('a', { types: {} })).toThrow('a schema for each type');
});

scenario('deliver finds the method of a type, with the key of the contract', async (t) => {
  const Events = eventsOf(t);
  const app = await compile({
    providers: [
      on(Events.types.placed, {}, () => 'a'),
      on(Events.types.paid, {}, (_, ctx) => ctx.key),
    ],
  });
  expect(await deliver(app, Events.types.paid, paid(4))).toMatchObject({
    status: 'acknowledged',
    result: '4',
  });
});

scenario('replay and follow give each type, or only the one that is asked for', async (t) => {
  const Events = eventsOf(t);
  const { streams } = await t.boot();
  const followed = t.collect(streams.follow(Events.types.paid, { after: '0-0', key: 1 }));
  await streams.add(Events.types.placed, placed(1));
  await streams.add(Events.types.paid, paid(1));
  const replayed = [];
  for await (const { type } of streams.replay(Events)) replayed.push(type);
  await until(() => followed.length > 0);

  expect(replayed).toEqual(['placed', 'paid']);
  expect(followed).toMatchObject([{ type: 'paid', payload: paid(1) }]);
});

scenario(
  'T2: after Redis has lost the types, nothing is acknowledged until the others have named theirs',
  async (t) => {
    const Events = eventsOf(t);
    const old = await t.boot([on(Events.types.placed)]);
    await t.redis.del(typesKey(t));
    const id = await old.streams.add(Events.types.paid, paid(1));
    await until(
      async () => (await t.redis.xpending(t.stream, GROUP, id, id, 1))[0]?.[1] === '_retrying',
    );
    const newer = on(Events.types.paid);
    await t.boot([on(Events.types.placed), newer]);
    await old.close();
    await until(() => newer.calls.length === 1);
  },
);

scenario(
  'a dead-letter method on the whole contract gets the letters that no other takes',
  async (t) => {
    const Events = eventsOf(t, { defaultType: 'paid' });
    const [lostPaid, rest] = [Events.types.paid, Events].map((each) =>
      recorder(DeadLetterHandler(each, { group: GROUP })),
    );
    const app = await t.boot([on(Events, { retries: 1, backoff: '1h' }, decline), lostPaid, rest]);
    const ids = [];
    for (const type of ['paid', 'paid', 'placed'])
      ids.push(await app.streams.add(Events.types[type], paid(1)));
    await until(() => app.eventsOf('retry').length === 3);
    await t.redis.xdel(t.stream, ids[0]);
    await t.redis.zadd(
      `{${t.stream}}:retries:${GROUP}`,
      ids.flatMap((id) => [0, id]),
    );
    await until(() => lostPaid.calls.length + rest.calls.length === 3);

    expect(lostPaid.payloads).toMatchObject([{ messageId: ids[1] }]);
    expect(rest.payloads).toMatchObject([{ reason: 'trimmed' }, { type: 'placed' }]);
  },
);

scenario('a dedupeKey counts within its type', async (t) => {
  const { placed: Placed, paid: Paid } = eventsOf(t).types;
  const { streams } = await t.boot();
  const ids = await Promise.all(
    [Placed, Paid, Paid].map((type) => streams.add(type, paid(1), { dedupeKey: 1 })),
  );
  expect([ids[0] === ids[1], ids[1] === ids[2]]).toEqual([false, true]);
});

for (const options of [{}, { fair: true }]) {
  scenario.ownServer(
    `T2: a backlog of a new type doesn't circle beside an older process, with ${JSON.stringify(options)}`,
    async (t) => {
      const server = await t.server();
      const [redis, module] = [t.client(server.url), { connection: server.url }];
      const [Events, gate] = [eventsOf(t), t.gate()];
      const newer = on(Events.types.paid, options, () => gate.opened);
      await t.boot([newer], module);
      const old = await t.boot([on(Events.types.placed, options)], module);
      const ids = await Promise.all(
        range(300).map((n) => old.streams.add(Events.types.paid, paid(n))),
      );
      const deliveries = async () => redis.xpending(t.stream, GROUP, '-', '+', 300, '_retrying');
      await until(async () => (await deliveries()).length >= 299);
      const dueTimes = await redis.zrange(
        `{${t.stream}}:retries:${GROUP}`,
        '-1',
        '-1',
        'WITHSCORES',
      );
      expect(Number(dueTimes[1])).toBeGreaterThan(parseInt(ids[0]) + 10_000);
      gate.open();

      await until(() => newer.calls.length === 300, 10_000);
    },
  );
}
