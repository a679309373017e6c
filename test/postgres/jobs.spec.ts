import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { defineStream } from 'nestjs-redis-messaging';
import { z } from 'zod';
import { BY_GROUP, LONG, signalOf, untilState } from '../support/flows.js';
import { range } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

/** `sender` runs no relay, and `outsider` has no Postgres module. */
async function setUp(t, behave = (payload, _ctx) => payload) {
  const db = databaseOf(t);
  const { url } = await t.server();
  const [Handler, Audit] = [t.handler({ concurrency: 10 }, behave), t.handler({ group: 'audit' })];
  const sender = await db.boot([], { relay: false }, { connection: url });
  const outsider = await t.boot([Handler, Audit], { connection: url });
  let relaying;
  return {
    db,
    url,
    redis: t.client(url),
    Handler,
    Audit,
    sender,
    outsider,
    submit: (payload, options = {}) =>
      db.transaction((tx) =>
        sender.outbox.submit(tx, t.stream, payload, { ...BY_GROUP, ...options }),
      ),
    schedule: (payload, options) =>
      db.transaction((tx) => sender.outbox.schedule(tx, t.stream, payload, options)),
    relay: async () => {
      await (relaying ??= db.boot([], {}, { connection: url }));
      await db.relayed();
    },
    waiting: async () =>
      (await sender.admin.upcoming(t.stream)).messages.map(({ payload }) => payload),
  };
}

scenario.ownServer('a job is queued from its commit on, and is followed to its end', async (t) => {
  const { db, sender, outsider, submit, relay } = await setUp(t);
  const tx = await db.begin();
  const job = await sender.outbox.submit(tx, t.stream, 'a', { ...BY_GROUP, id: 1, key: 'ada' });
  expect(await job.status()).toBeUndefined();
  await tx.query('COMMIT');
  expect(await sender.streams.job(t.stream, 1).status()).toMatchObject({
    state: 'queued',
    key: 'ada',
  });
  expect(await outsider.streams.job(t.stream, 1).status()).toBeUndefined();

  const statuses = t.collect(job.status$);
  const unnamed = await submit('b');
  const results = Promise.all([job.result(), unnamed.result()]);
  await until(() => statuses.length > 0);
  await relay();
  expect(await results).toEqual(['a', 'b']);
  expect(await outsider.streams.job(t.stream, unnamed.id).result()).toBe('b');
  await until(() => statuses.at(-1).state === 'done');
  expect(statuses.map(({ state }) => state).join()).toMatch(/^queued,(running,)?done$/);
});

scenario.ownServer('a job that is cancelled in the outbox runs only in other groups', async (t) => {
  const { Handler, Audit, sender, outsider, submit, relay, redis } = await setUp(t);
  const jobs = [await submit('a', { id: 'a' }), await submit('b'), await submit('c', { id: 'c' })];
  await submit('repeat', { id: 'a' });
  const failure = jobs[1].result().catch((error) => error);
  expect([await jobs[0].cancel(), await jobs[1].cancel()]).toEqual([true, true]);
  expect(await sender.admin.cancelJob(t.stream, { id: 'c', confirm: true })).toBe(true);
  expect(await jobs[0].cancel()).toBe(false);
  expect(await failure).toMatchObject({ code: 'JOB_CANCELLED' });
  const before = await jobs[0].status();
  expect(before.state).toBe('cancelled');

  await relay();
  expect(await outsider.streams.job(t.stream, 'a').status()).toEqual(before);
  await until(() => Audit.calls.length === 3);
  await until(async () => !(await lastingKeys(redis)).some((key) => /own-id|job:/.test(key)));
  expect(Handler.calls).toEqual([]);
});

scenario.ownServer('J4: a row is a repeat if its id was in use when it was written', async (t) => {
  const { db, Handler, sender, submit, schedule, relay, redis } = await setUp(t);
  const repeat = await submit('repeat', { id: 1 });
  await submit('refused', { id: 2, group: 'audit' });
  await schedule('repeat', { delay: 0, id: 4 });
  // Redis takes a row to be younger by the time that it spent on its way, so these are made old.
  await db.pool.query(`UPDATE ${db.schema}.outbox SET created_at = created_at - interval '1 min'`);
  for (const id of [1, 2, 3])
    await sender.streams.submit(t.stream, `first ${id}`, { ...BY_GROUP, id, keepFor: 1 });
  await sender.streams.schedule(t.stream, 'first 4', { delay: 0, id: 4 });
  await until(() => Handler.calls.length === 4);
  await until(async () => (await redis.keys('*:own-id:?')).length === 0);

  await submit('new 3', { id: 3 });
  await schedule('new 4', { delay: 0, id: 4 });
  const failure = repeat.result().catch((error) => error);
  await relay();
  expect(await failure).toMatchObject({ code: 'NOT_FOUND' });
  await until(() => Handler.calls.length >= 6);
  await until(async () => (await sender.admin.upcoming(t.stream)).messages.length === 0);
  expect(await payloadsIn({ redis }, t.stream)).toEqual([
    ...[1, 2, 3, 4].map((id) => `first ${id}`),
    'new 3',
    'new 4',
  ]);
  expect(await sender.admin.outbox.setAside()).toMatchObject([{ payload: 'refused' }]);
});

scenario.ownServer('a row that repeats a job stands for that job', async (t) => {
  const { Handler, sender, outsider, submit, relay, redis } = await setUp(t, (payload, ctx) =>
    payload === 'ends' ? payload : ctx.waitFor('packed', signalOf(t).for('x'), LONG),
  );
  const direct = (payload, options) =>
    outsider.streams.submit(t.stream, payload, { ...BY_GROUP, ...options });
  const firsts = [await direct('waits', { id: 1 }), await direct('waits', { dedupeKey: 'k' })];
  await (await direct('ends', { id: 2 })).result();
  await Promise.all(firsts.map((job) => untilState(job, 'suspended')));
  const repeats = [await submit('repeat', { id: 1 }), await submit('repeat', { dedupeKey: 'k' })];
  const [ended, twin] = [
    await submit('repeat', { id: 2 }),
    await submit('first', { dedupeKey: 'l' }),
  ];
  const second = await submit('repeat', { dedupeKey: 'l' });

  for (const job of repeats) expect((await job.status()).state).toBe('suspended');
  for (const job of [...repeats, second]) expect(await job.cancel()).toBe(true);
  expect(await ended.cancel()).toBe(false);
  await relay();
  for (const job of [...firsts, ...repeats, twin, second]) await untilState(job, 'cancelled');
  expect(await ended.result()).toBe('ends');
  expect(
    await sender.streams.job(t.stream, repeats[1].id.replace('j', 'jj')).status(),
  ).toBeUndefined();
  expect(Handler.payloads).toEqual(['waits', 'waits', 'ends']);
  expect((await lastingKeys(redis)).filter((key) => key.includes('own-id'))).toEqual([]);
});

scenario.ownServer('a cancel that races with the relay tells the truth', async (t) => {
  const { db, url, Handler, submit } = await setUp(t);
  await db.boot([], {}, { connection: url });
  const app = await db.boot([], {}, { connection: url });
  const outcomes = await Promise.all(
    range(4).map(async (lane) => {
      const results = [];
      for (const id of range(15).map((index) => lane * 100 + index)) {
        const job = await db.transaction((tx) =>
          app.outbox.submit(tx, t.stream, id, { ...BY_GROUP, id }),
        );
        const isCancelled = await job.cancel();
        const state = await job.result().then(
          () => 'done',
          ({ code }) => code,
        );
        results.push(state === (isCancelled ? 'JOB_CANCELLED' : 'done'));
      }
      return results;
    }),
  );
  expect(outcomes.flat()).not.toContain(false);
  await (await submit('last')).result();
  expect(new Set(Handler.payloads).size).toBe(Handler.payloads.length);
});

scenario.ownServer('a cancel waits for a row that a relay has claimed', async (t) => {
  const { db, submit } = await setUp(t);
  const job = await submit('a', { id: 1 });
  const claim = (ids) =>
    db.pool.query(`UPDATE ${db.schema}.outbox_relay SET ids = ${ids} WHERE prefix = ''`);
  await db.pool.query(
    `INSERT INTO ${db.schema}.outbox_relay (prefix) VALUES ('') ON CONFLICT DO NOTHING`,
  );
  await claim(`ARRAY(SELECT id FROM ${db.schema}.outbox)`);
  const cancelling = job.cancel();
  await until(() => db.count(`outbox_relay WHERE prefix = '' AND revision > 1`));
  expect((await job.status()).state).toBe('queued');
  await claim(`'{}'`);
  expect(await cancelling).toBe(true);
});

scenario.ownServer('a job waits for its group, and holds the later rows of its key', async (t) => {
  const { db, sender, outsider, submit, relay, redis, url } = await setUp(t);
  const [lost] = await db.transaction((tx) =>
    Promise.all([
      sender.outbox.submit(tx, t.stream, 'no group', { group: 'later', id: 1, key: 'a' }),
      sender.outbox.add(tx, t.stream, 'held', { key: 'a' }),
      sender.outbox.schedule(tx, t.stream, 'held too', { key: 'a', delay: 0, dedupeKey: 'x' }),
      sender.outbox.add(tx, t.stream, 'other key', { key: 'b', dedupeKey: 'y' }),
    ]),
  );
  await submit('first', { id: 2 });
  await submit('other group', { id: 2, group: 'audit' });
  await relay();
  expect(await payloadsIn({ redis }, t.stream)).toEqual(['other key', 'first']);
  expect(await sender.admin.outbox.stats()).toMatchObject({ setAside: 2, held: 2 });
  const aside = await sender.admin.outbox.setAside();
  expect(aside.map(({ error }) => error)).toEqual([
    expect.stringContaining('has no group "later"'),
    expect.stringContaining('a job for another group with the id "2"'),
  ]);
  expect((await lost.status()).state).toBe('queued');

  await t.boot([t.handler({ group: 'later', startFrom: 'new' }, () => 'ran')], { connection: url });
  expect(await lost.result()).toBe('ran');
  await until(async () => (await outsider.admin.stats(t.stream)).length === 5);
  expect((await payloadsIn({ redis }, t.stream)).slice(2)).toEqual([
    'no group',
    'held',
    'held too',
  ]);
});

scenario.ownServer('jobs that commit while Redis is down run if it comes back empty', async (t) => {
  const [db, server, Handler] = [databaseOf(t), await t.server(), t.handler()];
  const app = await db.boot([Handler], {}, { connection: server.url });
  const submit = (id) =>
    db.transaction((tx) => app.outbox.submit(tx, t.stream, id, { ...BY_GROUP, id, key: 'a' }));
  await (await submit(0)).result();
  await server.kill();
  for (const id of [1, 2, 3]) await submit(id);
  await server.restart();
  await until(() => Handler.calls.length === 4);
  expect(Handler.payloads).toEqual(range(4));
});

scenario.ownServer("a row whose id is another job's can't read or cancel that job", async (t) => {
  const types = { paid: z.any(), refund: z.any() };
  const { paid, refund } = defineStream(t.stream, { types }).types;
  const { db, sender, relay } = await setUp(t, (_, ctx) => ctx.sleep('rest', '1h'));
  const submit = (type) =>
    db.transaction((tx) => sender.outbox.submit(tx, type, 1, { ...BY_GROUP, id: 1 }));
  const [charge, other] = [await submit(paid), await submit(refund)];
  for (const state of ['queued', 'suspended']) {
    await untilState(charge, state);
    for (const method of ['status', 'result', 'cancel'])
      await expect(other[method]()).rejects.toMatchObject({ code: 'ID_IN_USE' });
    await relay();
  }
  expect((await charge.status()).state).toBe('suspended');
});

scenario.ownServer(
  'J2: a cancel in the outbox holds for a repeat that arrives first',
  async (t) => {
    const { db, sender, submit, relay, Handler } = await setUp(t);
    const late = await db.begin();
    await sender.outbox.submit(late, t.stream, 'earlier row', { ...BY_GROUP, id: 1 });
    const jobs = [await submit('a', { id: 1 }), await submit('b', { id: 2 })];
    for (const job of jobs) expect(await job.cancel()).toBe(true);
    await late.query('COMMIT');
    await sender.streams.submit(t.stream, 'direct', { ...BY_GROUP, id: 2 });
    const last = await submit('last');
    await relay();
    await last.result();
    for (const job of jobs) await untilState(job, 'cancelled');
    expect(Handler.payloads).toEqual(['last']);
  },
);

scenario.ownServer('an id is free again once its refused row is cancelled', async (t) => {
  const { db, submit, relay, url } = await setUp(t);
  const mistyped = await submit('a', { id: 1, group: 'typo' });
  const relaying = await db.boot([], {}, { connection: url });
  await db.relayed();
  await relaying.close();
  expect(await mistyped.cancel()).toBe(true);
  const job = await submit('b', { id: 1, keepFor: 1 });
  expect((await job.status()).state).toBe('queued');
  await relay();
  expect(await job.result()).toBe('b');
});

scenario.ownServer('a cancel does not wait for a locked outbox', async (t) => {
  const { db, sender, submit } = await setUp(t, (_, ctx) => ctx.sleep('rest', '1h'));
  await sender.streams.submit(t.stream, 1, { ...BY_GROUP, dedupeKey: 'k' });
  const { id } = await submit(2, { dedupeKey: 'k' });
  await expect(sender.admin.cancelJob(t.stream, { id })).rejects.toMatchObject({
    code: 'CONFIRMATION_REQUIRED',
  });
  const job = await sender.streams.submit(t.stream, 1, { ...BY_GROUP, id: 1 });
  const tx = await db.begin();
  await tx.query(`LOCK ${db.schema}.outbox`);
  expect(await job.cancel()).toBe(true);
  await tx.query('COMMIT');
});

scenario.ownServer('a held schedule is cancelled by its own id', async (t) => {
  const { sender, submit, schedule, relay, waiting } = await setUp(t);
  await submit('a', { group: 'typo', key: 'ada' });
  await schedule('b', { id: 7, key: 'ada', delay: '1h' });
  await relay();
  expect(await sender.streams.cancel(t.stream, 7)).toBe(true);
  const [row] = await sender.admin.outbox.setAside();
  await sender.admin.outbox.discard({ ids: [row.id] });
  await relay();
  expect(await waiting()).toEqual([]);
});

scenario.ownServer(
  'a direct debounced call beats an earlier row, even once it has gone',
  async (t) => {
    const { sender, schedule, relay, waiting, Handler, redis } = await setUp(t);
    const options = (debounceKey, delay = '1h') => ({ debounceKey, delay });
    const direct = (...given) => sender.streams.schedule(t.stream, 'later', options(...given));
    for (const key of ['sent', 'cancelled', 'waiting']) await schedule('earlier', options(key));
    await until(() => redis.exists(`{${t.stream}}:scheduled:outbox`));
    // A row's time is known only to within the time that its batch takes to send.
    await sleep(2000);
    await Promise.all([direct('sent', '1ms'), direct('waiting')]);
    expect(await sender.streams.cancel(t.stream, await direct('cancelled'))).toBe(true);
    await until(() => Handler.calls.length === 1);
    await relay();
    expect(await waiting()).toEqual(['later']);
    await schedule('last', options('waiting'));
    await relay();
    expect(await waiting()).toEqual(['last']);
  },
);

scenario.ownServer('a debounced call that is cancelled takes earlier calls with it', async (t) => {
  const { db, sender, schedule, relay, waiting } = await setUp(t);
  const options = (debounceKey) => ({ debounceKey, delay: '1h' });
  await sender.streams.schedule(t.stream, 'direct', options('a'));
  const late = await db.begin();
  await sender.outbox.schedule(late, t.stream, 'earlier row', options('b'));
  await sleep(20);
  for (const key of ['a', 'b'])
    expect(await sender.streams.cancel(t.stream, await schedule('later', options(key)))).toBe(true);
  await relay();
  await late.query('COMMIT');
  await relay();
  expect(await waiting()).toEqual([]);
});

scenario.ownServer("a schedule's own id cancels it from any process, at any time", async (t) => {
  const { schedule, relay, outsider, sender, waiting } = await setUp(t);
  const later = (payload, id) => schedule(payload, { delay: '1h', id });
  expect(await later('cancelled', 1)).toBe('1');
  await later('repeat', 1);
  await later('kept', 2);
  await later('repeat', 2);
  expect(await outsider.streams.cancel(t.stream, 1)).toBe(true);
  expect(await sender.streams.cancel(t.stream, 1)).toBe(false);
  await later('new', 1);
  await relay();
  expect(await waiting()).toEqual(['kept', 'new']);
  expect(await outsider.streams.cancel(t.stream, 2)).toBe(true);
  expect(await waiting()).toEqual(['new']);
});

scenario.ownServer('the later debounced call wins, in whatever order the rows come', async (t) => {
  const { db, sender, schedule, relay, waiting, Handler, redis } = await setUp(t);
  const options = (debounceKey, delay = '1h') => ({ debounceKey, delay });
  const late = await db.begin();
  await sender.outbox.schedule(late, t.stream, 'older a', options('a'));
  await sender.outbox.schedule(late, t.stream, 'older b', options('b', '1ms'));
  await schedule('old a', options('a'));
  const id = await schedule('newer a', options('a'));
  await schedule('newer b', options('b', '1ms'));
  await relay();
  await until(() => Handler.calls.length === 1);

  await late.query('COMMIT');
  await relay();
  expect(await waiting()).toEqual(['newer a']);
  expect(await sender.streams.cancel(t.stream, id)).toBe(true);
  expect(await waiting()).toEqual([]);
  expect(await payloadsIn({ redis }, t.stream)).toEqual(['newer b']);
});

scenario.ownServer(
  'a boot adds the index of jobs to the tables of an earlier release',
  async (t) => {
    const { db, url } = await setUp(t);
    await db.pool.query(`DROP INDEX ${db.schema}.outbox_jobs, ${db.schema}.outbox_set_aside_jobs`);
    await until(async () => {
      // The boot gives up on it after a short wait for its lock, which other tests take too.
      await (await db.boot([], { relay: false }, { connection: url })).close();
      const { rows } = await db.pool.query(
        `SELECT FROM pg_indexes WHERE schemaname = $1 AND indexname LIKE '%_jobs'`,
        [db.schema],
      );
      return rows.length === 2;
    });
  },
);
