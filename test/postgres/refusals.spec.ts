import { expect } from '@jest/globals';
import { defineStream } from 'nestjs-redis-messaging';
import { LONG, signalOf, untilSuspended } from '../support/flows.js';
import { range } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

scenario.ownServer('O2, O3: a master that is down holds up only its own streams', async (t) => {
  const db = databaseOf(t);
  const cluster = await t.cluster({ nodeTimeout: 60_000 });
  const masters = await cluster.masters();
  const clients = new Map(masters.map((each) => [each, t.client(each.url).on('error', () => {})]));
  const nameOn = async (master, stem) => {
    for (let n = 0; ; n++)
      if ((await cluster.masterOf(`s:${stem}${n}`)) === master) return stem + n;
  };
  const payloadsOn = (master, name) => payloadsIn({ redis: clients.get(master) }, `s:${name}`);
  // Longer than the test, so that no stream may wait for a send to give up.
  const redis = { connection: cluster.connection, prefix: 's:', sendTimeout: '1h' };
  const app = await db.boot([], {}, redis);
  await db.boot([], {}, redis);
  const add = (...rows) =>
    db.transaction((tx) => Promise.all(rows.map(([name, n]) => app.outbox.add(tx, name, n))));

  // This master also has the schedule index.
  const down = await cluster.masterOf('s:redis-messaging:timetable');
  const up = masters.find((each) => each !== down);
  const [late, healthy, timed] = await Promise.all([
    nameOn(down, 'late'),
    nameOn(up, 'healthy'),
    nameOn(up, 'timed'),
  ]);
  const heard = t.collect(app.pubsub.observe(t.channel));
  await down.kill();
  await db.transaction(async (tx) => {
    for (const name of [late, healthy, timed]) await app.outbox.add(tx, name, 0);
    // Redis gets this stream's rows, but they stay unfinished until the schedule is indexed.
    await app.outbox.schedule(tx, timed, 'scheduled', { delay: '1h' });
    await app.outbox.publish(tx, t.channel, 'after the entries');
  });
  // Otherwise the next rows could share that batch, and reach Redis with it.
  await until(async () => (await payloadsOn(up, timed)).length === 1);
  for (const n of [1, 2]) {
    const sameKey = defineStream(`s:${timed}`, { prefix: false });
    await add([late, n], [sameKey, n], [healthy, n]);
    await until(async () => (await payloadsOn(up, healthy)).length > n);
  }
  await until(async () => (await app.admin.outbox.stats()).backlog === 8);
  expect([await payloadsOn(up, timed), heard]).toEqual([[0], []]);

  await down.restart();
  await db.relayed();
  expect(await payloadsOn(down, late)).toEqual(range(3));
  expect(await payloadsOn(up, healthy)).toEqual(range(3));
  expect(await payloadsOn(up, timed)).toEqual(range(3));
  expect(await clients.get(down).zcard('s:redis-messaging:timetable')).toBe(1);
  for (const client of clients.values())
    expect(String(await lastingKeys(client))).not.toMatch('receipt');
  expect(await db.count('outbox_set_aside')).toBe(0);
  await until(() => heard.length === 1);

  // A master that is full, and then one that is silent, leave the others alone too.
  await clients.get(down).config('SET', 'maxmemory', 1);
  await add([late, 3], [healthy, 3]);
  await add([late, 4], [healthy, 4]);
  await until(async () => (await payloadsOn(up, healthy)).length === 5);
  await clients.get(down).config('SET', 'maxmemory', 0);
  await db.relayed();
  process.kill(down.pid, 'SIGSTOP');
  try {
    await add([late, 5], [healthy, 5]);
    await add([late, 6], [healthy, 6]);
    await until(async () => (await payloadsOn(up, healthy)).length === 7);
  } finally {
    process.kill(down.pid, 'SIGCONT');
  }
  await db.relayed();
  expect(await payloadsOn(down, late)).toEqual(range(7));
});

async function withSmallBuffer(t, limit) {
  const db = databaseOf(t);
  const server = await t.server({ args: ['--client-query-buffer-limit', limit] });
  const proxy = await t.proxy(server);
  const redis = t.client(server.url);
  const app = await db.boot([], {}, { connection: proxy.url });
  const add = (...payloads) =>
    db.transaction((tx) => Promise.all(payloads.map((each) => app.outbox.add(tx, t.stream, each))));
  const lengths = async () => (await payloadsIn({ redis }, t.stream)).map(({ length }) => length);
  return { db, proxy, redis, app, add, lengths };
}

const text = (length) => 'x'.repeat(length);

scenario.ownServer('O4: a row over client-query-buffer-limit is set aside alone', async (t) => {
  const { db, redis, app, add, lengths } = await withSmallBuffer(t, '1mb');
  const many = range(30).map(() => 100_000);
  await add(...[1, 2_000_000, 1_020_000, ...many].map(text));
  await db.relayed();
  expect(await lengths()).toEqual([1, 1_020_000, ...many]);
  expect(await app.admin.outbox.setAside()).toMatchObject([
    { error: expect.stringContaining('client-query-buffer-limit') },
  ]);
  expect(app.eventsOf('connection')).toEqual([]);

  await redis.config('SET', 'client-query-buffer-limit', '4mb');
  await app.admin.outbox.resend();
  await db.relayed();
  expect((await lengths()).at(-1)).toBe(2_000_000);

  await redis.config('SET', 'client-query-buffer-limit', '1mb');
  await add(text(2_000_000), text(2));
  await db.relayed();
  expect([(await lengths()).at(-1), await db.count('outbox_set_aside')]).toEqual([2, 1]);
});

scenario.ownServer('O4: lost connections set no large row aside', async (t) => {
  const { db, proxy, redis, add, lengths } = await withSmallBuffer(t, '4mb');
  // The probe is cut as an outage begins.
  const outage = proxy.cutBeforeReply(/\r\nreturn\r\n/).then(() => proxy.down());
  await add(text(2_000_000));
  await outage;
  // Then the row arrives, its reply is lost, and the limit falls before it is sent again.
  const lost = proxy.cutBeforeReply(/:receipt:outbox/).then(() => proxy.down());
  proxy.up();
  await lost;
  await redis.config('SET', 'client-query-buffer-limit', '1mb');
  proxy.up();
  await db.relayed();
  expect([await lengths(), await db.count('outbox_set_aside')]).toEqual([[2_000_000], 0]);
});

scenario.ownServer(
  'S15: a full Redis gets the signals in the outbox that messages wait for',
  async (t) => {
    const db = databaseOf(t);
    const { url } = await t.server();
    const [redis, packed, got] = [t.client(url), signalOf(t), []];
    const handler = t.handler({}, async (n, ctx) =>
      got.push(await ctx.waitFor('p', packed.for(n), LONG)),
    );
    const app = await db.boot([handler], {}, { connection: url });
    await app.streams.add(t.stream, 1);
    await untilSuspended(app, t.stream);
    await redis.config('SET', 'maxmemory', 1);
    await db.transaction(async (tx) => {
      await app.outbox.add(tx, t.stream, 2);
      for (const n of [2, 1])
        for (const copy of ['first', 'second'])
          await app.outbox.signal(tx, packed.for(n), copy + n);
    });
    await until(() => got.length);
    expect(await db.count('outbox')).toBe(5);
    const keptUntil = async () =>
      Number(await redis.hget(`{${t.stream}}:signal:["packed","1"]`, 'until'));
    const early = await keptUntil();

    await redis.config('SET', 'maxmemory', 0);
    await until(() => got.length === 2);
    expect(got).toEqual(['first1', 'first2']);
    // Its `keepFor` counts from its turn.
    expect(await keptUntil()).toBeGreaterThan(early);
  },
);
