import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { lastingKeys } from '../support/lasting-keys.js';
import { payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

/** `sender` runs no relay, and `outsider` has no Postgres module. */
async function setUp(t) {
  const db = databaseOf(t);
  const { url } = await t.server();
  const redis = t.client(url);
  const sender = await db.boot([], { relay: false }, { connection: url, sendTimeout: 500 });
  const { streams: outsider } = await t.boot([], { connection: url });
  let relaying;
  return {
    db,
    url,
    redis,
    sender,
    outsider,
    schedule: (payload, options = {}): Promise<string> =>
      db.transaction((tx) =>
        sender.outbox.schedule(tx, t.stream, payload, { delay: '1h', ...options }),
      ),
    relay: async () => {
      await (relaying ??= db.boot([], {}, { connection: url }));
      await db.relayed();
    },
    stopRelay: async () => {
      await (await relaying).close();
      relaying = undefined;
    },
    waiting: async (admin = sender.admin) =>
      (await admin.upcoming(t.stream)).messages.map(({ payload }) => payload),
  };
}

scenario.ownServer('the id of a repeated dedupeKey cancels the first message', async (t) => {
  const { schedule, relay, outsider, waiting, redis } = await setUp(t);
  await outsider.schedule(t.stream, 'direct', { delay: '30d', dedupeKey: 'b' });
  const first = await schedule('first', { dedupeKey: 'a' });
  const ids = [await schedule(2, { dedupeKey: 'a' }), await schedule(3, { dedupeKey: 'b' })];
  await relay();
  expect(await waiting()).toEqual(['first', 'direct']);
  expect(await redis.pttl(`{${t.stream}}:scheduled:${ids[1]}`)).toBeGreaterThan(30 * 86_400_000);

  for (const id of ids) expect(await outsider.cancel(t.stream, id)).toBe(true);
  for (const id of [first, ...ids]) expect(await outsider.cancel(t.stream, id)).toBe(false);
  expect(await waiting()).toEqual([]);
  expect((await lastingKeys(redis)).filter((key) => /schedule|timetable/.test(key))).toEqual([]);
});

scenario.ownServer('a message that is cancelled before its relay is never sent', async (t) => {
  const { schedule, relay, outsider, waiting, redis } = await setUp(t);
  await outsider.schedule(t.stream, 'repeated', { delay: '1h', dedupeKey: 'a' });
  const ids = [
    await schedule('due', { delay: 0 }),
    await schedule('repeat', { dedupeKey: 'a' }),
    await schedule('moved', { dedupeKey: 'b' }),
  ];
  expect(await outsider.cancel('another', ids[0])).toBe(false);
  for (const id of ids) expect(await outsider.cancel(t.stream, id)).toBe(true);
  expect(await outsider.cancel(t.stream, ids[0])).toBe(false);
  await outsider.schedule(t.stream, 'its replacement', { delay: '1h', dedupeKey: 'b' });
  const kept = await schedule('kept', { delay: 0 });
  await relay();
  await until(() => redis.xlen(t.stream));

  expect(await payloadsIn({ redis }, t.stream)).toEqual(['kept']);
  expect(await waiting()).toEqual(['its replacement']);
  expect(await outsider.cancel(t.stream, kept)).toBe(false);
});

scenario.ownServer(
  'the id of a repeat that is in the outbox cancels the first at once',
  async (t) => {
    const { schedule, relay, stopRelay, outsider, waiting } = await setUp(t);
    await schedule('first', { dedupeKey: 'a' });
    await relay().then(stopRelay);
    expect(await outsider.cancel(t.stream, await schedule('repeat', { dedupeKey: 'a' }))).toBe(
      true,
    );
    expect(await waiting()).toEqual([]);
    await outsider.schedule(t.stream, 'replacement', { delay: '2h', dedupeKey: 'a' });
    await relay();

    expect(await waiting()).toEqual(['replacement']);
  },
);

scenario.ownServer('it does so too where the first is in the outbox with it', async (t) => {
  const { schedule, relay, outsider, waiting } = await setUp(t);
  await schedule('first', { dedupeKey: 'a' });
  const second = await schedule('repeat', { dedupeKey: 'a' });
  // A row's age is read a moment before Redis gets the row.
  await sleep(1500);
  expect(await outsider.cancel(t.stream, second)).toBe(true);
  await schedule('replacement', { dedupeKey: 'a' });
  await relay();

  expect(await waiting()).toEqual(['replacement']);
});

scenario.ownServer('a replacement outlasts a cancel that comes before its commit', async (t) => {
  const { db, schedule, relay, sender, outsider, waiting } = await setUp(t);
  const first = await schedule('first', { dedupeKey: 'a' });
  await relay();
  await db.transaction(async (tx) => {
    await sender.outbox.schedule(tx, t.stream, 'replacement', { delay: '2h', dedupeKey: 'a' });
    expect(await outsider.cancel(t.stream, first)).toBe(true);
  });
  await relay();

  expect(await waiting()).toEqual(['replacement']);
});

scenario.ownServer('a cancelled row that commits late leaves its replacement', async (t) => {
  const { db, schedule, relay, sender, outsider, waiting } = await setUp(t);
  await relay();
  await db.transaction(async (tx) => {
    const id = await sender.outbox.schedule(tx, t.stream, 'old', { delay: '2h', dedupeKey: 'a' });
    expect(await outsider.cancel(t.stream, id)).toBe(true);
    await schedule('replacement', { dedupeKey: 'a' });
    await until(async () => (await waiting()).length === 1);
  });
  await relay();

  expect(await waiting()).toEqual(['replacement']);
});

for (const caller of ['a process with the module', 'one without'])
  scenario.ownServer(
    `the first id also cancels a repeat that is in the outbox, from ${caller}`,
    async (t) => {
      const { schedule, relay, stopRelay, sender, outsider, waiting } = await setUp(t);
      const streams = caller === 'one without' ? outsider : sender.streams;
      const inRedis = await schedule('first', { dedupeKey: 'a' });
      const direct = await outsider.schedule(t.stream, 'first', {
        delay: '1h',
        dedupeKey: 'b',
      });
      const expired = await schedule('first', { dedupeKey: 'c', dedupeFor: 1 });
      await relay().then(stopRelay);
      const inOutbox = await schedule('first', { dedupeKey: 'd' });
      for (const dedupeKey of 'abd') await schedule('repeat', { dedupeKey });
      await schedule('no repeat', { dedupeKey: 'c' });

      const ids = [inRedis, direct, expired, inOutbox];
      for (const id of ids) expect(await streams.cancel(t.stream, id)).toBe(true);
      await schedule('replacement', { dedupeKey: 'a', delay: '2h' });
      expect(await streams.cancel(t.stream, inRedis)).toBe(false);
      await relay();

      expect(await waiting()).toEqual(['no repeat', 'replacement']);
    },
  );

scenario.ownServer('a cancel that nobody can look up in the outbox changes nothing', async (t) => {
  const { schedule, relay, stopRelay, sender, outsider, url, waiting } = await setUp(t);
  const { streams, admin } = await t.boot([], { connection: url, sendTimeout: 100 });
  const first = await schedule('first', { dedupeKey: 'a' });
  const plain = await schedule('no key');
  await relay().then(stopRelay);
  await schedule('repeat', { dedupeKey: 'a' });
  await sender.close();
  const elsewhere = await outsider.schedule('another', 1, { delay: '1h', dedupeKey: 'a' });

  await expect(streams.cancel(t.stream, first)).rejects.toThrow('was not cancelled');
  expect(await streams.cancel(t.stream, plain)).toBe(true);
  expect(await streams.cancel('another', elsewhere)).toBe(true);
  expect(await waiting(admin)).toEqual(['first']);
  await relay();
  expect(await streams.cancel(t.stream, first)).toBe(true);
  expect(await waiting(admin)).toEqual([]);
});
