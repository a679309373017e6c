import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { bytesCodec, defineChannel, defineStream } from 'nestjs-redis-messaging';
import { z } from 'zod';
import { LONG, signalOf, untilSuspended } from '../support/flows.js';
import { decline, range, streamHandler } from '../support/handlers.js';
import { payloadsIn, sharedPostgres } from '../support/postgres.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

scenario('O1: a message is sent if and only if its transaction commits', async (t) => {
  const db = databaseOf(t);
  const handler = t.handler();
  const { outbox } = await db.boot([handler]);
  const rolledBack = db.transaction(async (tx) => {
    await outbox.add(tx, t.stream, 'rolled back');
    decline();
  });
  await expect(rolledBack).rejects.toThrow('card declined');
  await db.transaction((tx) =>
    outbox.add(tx, t.stream, { id: 1 }, { key: 7, headers: { a: 'b' } }),
  );
  await db.relayed();
  await t.drained();

  expect(handler.calls).toMatchObject([
    { payload: { id: 1 }, ctx: { key: '7', headers: { a: 'b' } } },
  ]);
});

scenario('O1: a signal is sent if and only if its transaction commits', async (t) => {
  const [db, Packed, parcels] = [databaseOf(t), signalOf(t, 'packed', { schema: z.string() }), []];
  const app = await db.boot([
    t.handler({}, async (_, ctx) => parcels.push(await ctx.waitFor('packed', Packed.for(1), LONG))),
  ]);
  await app.streams.add(t.stream, 1);
  await untilSuspended(app, t.stream);
  const signal = (payload, then = () => {}) =>
    db.transaction((tx) => app.outbox.signal(tx, Packed.for(1), payload).then(then));
  await expect(signal('rolled back', decline)).rejects.toThrow('card declined');
  await expect(signal(7)).rejects.toMatchObject({ code: 'INVALID_PAYLOAD' });
  for (const parcel of ['first', 'second']) await signal(parcel);
  await db.relayed();
  await until(() => parcels.length > 0);

  expect([parcels, await t.redis.xlen(t.stream)]).toEqual([['first'], 1]);
});

scenario('O1: a savepoint that is rolled back takes only its own messages', async (t) => {
  const db = databaseOf(t);
  const { outbox } = await db.boot();
  await db.transaction(async (tx) => {
    await outbox.add(tx, t.stream, 1);
    await tx.query('SAVEPOINT attempt');
    await outbox.add(tx, t.stream, 2);
    await tx.query('ROLLBACK TO attempt');
    await outbox.add(tx, t.stream, 3);
  });
  await db.relayed();
  expect(await payloadsIn(t, t.stream)).toEqual([1, 3]);
});

scenario('O1: a pool, an ended transaction and a bad payload are refused', async (t) => {
  const db = databaseOf(t);
  const { outbox } = await db.boot([], { relay: false });
  const ended = await db.begin();
  await ended.query('COMMIT');
  const Orders = defineStream(t.stream, { schema: z.object({ id: z.number() }) });

  for (const handle of [db.pool, ended])
    await expect(outbox.add(handle, t.stream, 1)).rejects.toThrow('needs an open transaction');
  for (const handle of [undefined, {}, t.stream])
    await expect(outbox.add(handle, t.stream, 1)).rejects.toThrow('must be a transaction of');
  await expect(db.transaction((tx) => outbox.add(tx, Orders, { id: 'x' }))).rejects.toMatchObject({
    code: 'INVALID_PAYLOAD',
  });
  await expect(
    db.transaction((tx) => outbox.add(tx, Orders, { id: 1 }, { kee: 1 })),
  ).rejects.toThrow('Outbox.add: there is no option "kee"');
  expect(await db.count('outbox')).toBe(0);
});

scenario('O1: a call that a rollback overtakes writes nothing', async (t) => {
  const db = databaseOf(t);
  const { outbox } = await db.boot([], { relay: false });
  const gate = t.gate();
  const Slow = defineStream(t.stream, {
    schema: z.number().refine(() => gate.opened.then(() => true)),
  });
  const tx = await db.begin();
  const adding = outbox.add(tx, Slow, 1);
  await tx.query('ROLLBACK; BEGIN');
  gate.open();

  await expect(adding).rejects.toThrow('needs an open transaction');
  await tx.query('COMMIT');
  expect(await db.count('outbox')).toBe(0);
});

scenario('O1: any text and any bytes arrive unchanged', async (t) => {
  const db = databaseOf(t);
  const text = "nul \u0000, lone \ud800, '); DROP TABLE outbox; -- $1 ? \\ 💳";
  const Bytes = defineStream(`${t.id}-bytes`, { codec: bytesCodec });
  const [ofText, ofBytes] = [t.handler(), streamHandler(Bytes, { group: GROUP })];
  const { outbox } = await db.boot([ofText, ofBytes]);
  await db.transaction(async (tx) => {
    await outbox.add(tx, t.stream, { text }, { key: '\u0000'.padEnd(1024, '鍵') });
    await outbox.add(tx, Bytes, Buffer.from([0, 255, 13, 10]));
  });
  await until(() => ofText.calls.length + ofBytes.calls.length === 2);

  expect(ofText.payloads).toEqual([{ text }]);
  expect([...ofBytes.payloads[0]]).toEqual([0, 255, 13, 10]);
});

scenario('O3: a late commit is not skipped, and holds up no other', async (t) => {
  const db = databaseOf(t);
  const { outbox } = await db.boot();
  const late = await db.begin();
  await outbox.add(late, t.stream, 'late 1');
  for (const n of range(5)) {
    await db.transaction((tx) => outbox.add(tx, t.stream, n));
    await db.relayed();
  }
  await outbox.add(late, t.stream, 'late 2');
  await late.query('COMMIT');
  await db.relayed();
  expect(await payloadsIn(t, t.stream)).toEqual([...range(5), 'late 1', 'late 2']);
});

/** Resolves once the next test has ended, which takes the event loop from the others. */
let burstEnded = Promise.resolve();

scenario(
  'O3: 20,000 calls at once, with 20,000 keys, keep their order among three relays',
  async (t) => {
    burstEnded = t.gate().opened;
    const db = databaseOf(t);
    const [{ outbox }] = await Promise.all(range(3).map(() => db.boot()));
    await db.transaction((tx) =>
      Promise.all(range(20_000).map((n) => outbox.add(tx, t.stream, n, { key: n }))),
    );
    await db.transaction((tx) => outbox.add(tx, t.stream, 20_000));
    await db.relayed();
    expect(await payloadsIn(t, t.stream)).toEqual(range(20_001));
  },
);

scenario('O3: calls keep their order where a schema answers late', async (t) => {
  const db = databaseOf(t);
  const { outbox } = await db.boot();
  const Slow = defineStream(t.stream, {
    schema: z.number().refine((n) => sleep(30 - 10 * n, true)),
  });
  await db.transaction((tx) => Promise.all(range(3).map((n) => outbox.add(tx, Slow, n))));
  await db.relayed();
  expect(await payloadsIn(t, t.stream)).toEqual(range(3));
});

scenario('O5: apps with different prefixes share the tables', async (t) => {
  const db = databaseOf(t);
  const shop = await db.boot([], {}, { prefix: 'shop:' });
  const bank = await db.boot([], { relay: false }, { prefix: 'bank:' });
  await db.transaction(async (tx) => {
    await bank.outbox.add(tx, t.stream, 'bank');
    await shop.outbox.add(tx, t.stream, 'shop');
    await shop.outbox.add(tx, defineStream(t.stream, { prefix: false }), 'foreign');
    await shop.outbox.add(tx, defineStream(`shop:${t.stream}`, { prefix: false }), 'same key');
  });
  await until(async () => (await db.count('outbox')) === 1);

  expect(await payloadsIn(t, `shop:${t.stream}`)).toEqual(['shop', 'same key']);
  expect(await payloadsIn(t, t.stream)).toEqual(['foreign']);
  expect(await shop.admin.outbox.stats()).toMatchObject({ backlog: 0, oldestAge: 0 });
  expect(await bank.admin.outbox.stats()).toMatchObject({ backlog: 1 });
});

scenario('delay and ttl count from the call, and a dedupeKey holds', async (t) => {
  const db = databaseOf(t);
  const { outbox, streams } = await db.boot([], { relay: false }, { prefix: `${t.id}:` });
  await streams.add(t.stream, 'first', { dedupeKey: 'order-1' });
  await db.transaction(async (tx) => {
    await outbox.add(tx, t.stream, 'repeat', { dedupeKey: 'order-1' });
    await outbox.add(tx, t.stream, 'expired', { ttl: '30m' });
    await outbox.add(tx, t.stream, 'fresh', { ttl: '2h' });
    await outbox.schedule(tx, t.stream, 'due', { delay: '30m' });
    await outbox.schedule(tx, t.stream, 'not due', { delay: '2h' });
    await outbox.schedule(tx, t.stream, 'due at', { at: new Date() });
  });
  await db.pool.query(`UPDATE ${db.schema}.outbox SET created_at = created_at - interval '1 hour'`);
  const handler = t.handler({ startFrom: 'beginning' });
  const app = await db.boot([handler], {}, { prefix: `${t.id}:` });
  await until(() => handler.payloads.includes('due at'));

  expect(handler.payloads).toEqual(['first', 'fresh', 'due', 'due at']);
  expect(app.eventsOf('expired')).toHaveLength(1);
});

scenario('a scheduled message can be cancelled right after its commit', async (t) => {
  const db = databaseOf(t);
  const { outbox, streams } = await db.boot();
  const id = await db.transaction((tx) => outbox.schedule(tx, t.stream, 1, { delay: '1h' }));
  expect([await streams.cancel(t.stream, id), await streams.cancel(t.stream, id)]).toEqual([
    true,
    false,
  ]);
});

scenario('cancel takes back a message while the outbox is behind', async (t) => {
  const db = databaseOf(t);
  const { outbox, streams } = await db.boot([], { relay: false }, { sendTimeout: 1000 });
  const id = await db.transaction((tx) => outbox.schedule(tx, t.stream, 1, { delay: '1h' }));
  expect(await streams.cancel(t.stream, id)).toBe(true);
  // Older releases gave ids with no due time, so such a message may also have been sent.
  const undated = id.slice(0, 25);
  await expect(streams.cancel(t.stream, undated)).rejects.toThrow('may still be in the outbox');
});

scenario('a publication follows its commit, once', async (t) => {
  const db = databaseOf(t);
  const [{ outbox, pubsub }] = await Promise.all([db.boot(), db.boot()]);
  const News = defineChannel(t.channel, { schema: z.string() });
  const subscribed = t.gate();
  const messages = t.collect(pubsub.observe(News, { onSubscribed: () => subscribed.open() }));
  await subscribed.opened;
  await expect(db.transaction((tx) => outbox.publish(tx, News, 7))).rejects.toThrow();
  await db
    .transaction((tx) => outbox.publish(tx, News, 'rolled back').then(decline))
    .catch(() => {});
  await db.transaction((tx) =>
    Promise.all(['7', 'last'].map((text) => outbox.publish(tx, News, text))),
  );
  await until(() => messages.length === 2);
  expect(messages.map(({ payload }) => payload)).toEqual(['7', 'last']);
});

scenario('a process that commits and closes at once has sent its row', async (t) => {
  const db = databaseOf(t);
  const app = await db.boot();
  // A close gives the last rows only a second.
  await burstEnded;
  await db.transaction((tx) => app.outbox.add(tx, t.stream, 1));
  await app.close();
  expect(await payloadsIn(t, t.stream)).toEqual([1]);
});
