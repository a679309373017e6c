import { expect } from '@jest/globals';
import { StreamBatchHandler } from 'nestjs-redis-messaging';
import { effects } from '../support/flows.js';
import { decline, range, recorder } from '../support/handlers.js';
import { sharedPostgres } from '../support/postgres.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

/** An app whose handlers get `book`, which inserts one row, once. */
async function ledger(t, handlersOf, options = {}) {
  const db = databaseOf(t);
  const insert = async (tx) =>
    (await tx.query(`INSERT INTO ${db.schema}.entries DEFAULT VALUES RETURNING id`)).rows[0];
  const book = (ctx, name = 'ledger') =>
    db.transaction((tx) => app.inbox.once(tx, ctx, name, () => insert(tx)));
  const app = await db.boot(handlersOf(book), options);
  await db.pool.query(`CREATE TABLE ${db.schema}.entries (id serial)`);
  return { db, app, insert };
}

/** The context of a real run. */
async function withContext(t, options) {
  const handler = t.handler();
  const { db, app, insert } = await ledger(t, () => [handler], options);
  await app.streams.add(t.stream, 1);
  const { ctx } = await until(() => handler.calls[0]);
  return { db, insert, inbox: app.inbox, ctx };
}

scenario(
  'O6: one effect through a retry, a redrive and a replay, and each run gets its result',
  async (t) => {
    const results = [];
    const { db, app } = await ledger(t, (book) => [
      t.handler({ retries: 1, backoff: 0 }, async (_, ctx) => {
        if (results.push(await book(ctx)) <= 2) decline();
      }),
    ]);
    await app.streams.add(t.stream, 1);
    await app.untilDeadLetters(t.stream, 1);
    await app.admin.redrive(t.stream);
    await until(
      async () =>
        (await app.admin.describe(t.stream)).groups[0].finished === 1 && results.length === 3,
    );
    await app.admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });
    await until(() => results.length === 4);

    expect(results).toEqual(range(4).map(() => ({ id: 1 })));
    expect(await db.count('entries')).toBe(1);
  },
);

scenario('O6: each message, group and name has an effect of its own, in a batch too', async (t) => {
  const { db, app } = await ledger(t, (book) => [
    t.handler({}, (_, ctx) => Promise.all([book(ctx), book(ctx, 'fee')])),
    recorder(StreamBatchHandler(t.stream, { group: 'audit' }), (members) =>
      Promise.all(members.map(({ ctx }) => book(ctx))),
    ),
  ]);
  await app.addAll(t.stream, [1, 1]);
  await Promise.all([t.drained(), t.drained('audit')]);
  expect(await db.count('entries')).toBe(6);
});

for (const [end, effect] of [
  ['COMMIT', 1],
  ['ROLLBACK', 2],
]) {
  scenario(`O6: of two runs at once, the second waits for the first one's ${end}`, async (t) => {
    const { db, insert, inbox, ctx } = await withContext(t);
    const [first, second] = await Promise.all([db.begin(), db.begin()]);
    await inbox.once(first, ctx, 'ledger', () => insert(first));
    const waiting = inbox.once(second, ctx, 'ledger', () => insert(second));
    const blockers = `SELECT FROM unnest(pg_blocking_pids(${second.processID}))`;
    await until(async () => (await db.pool.query(blockers)).rowCount > 0);
    await first.query(String(end));

    expect(await waiting).toEqual({ id: effect });
    await second.query('COMMIT');
    expect(await db.count('entries')).toBe(1);
  });
}

scenario('O6: a run gets the result of one that began in the same microsecond', async (t) => {
  const { db, inbox, ctx } = await withContext(t);
  const second = await db.begin();
  const [{ start }] = (await second.query('SELECT now()::text AS start')).rows;
  await db.transaction(async (first) => {
    await inbox.once(first, ctx, 'ledger', () => 'first');
    await first.query(`UPDATE ${db.schema}.inbox SET created_at = $1`, [start]);
  });

  expect(await inbox.once(second, ctx, 'ledger', decline)).toBe('first');
  await second.query('COMMIT');
});

scenario('a name is taken by a savepoint that is kept, and not by one rolled back', async (t) => {
  const { db, inbox, ctx } = await withContext(t);
  const tx = await db.begin();
  const once = (result) => inbox.once(tx, ctx, 'ledger', () => result);
  await tx.query('SAVEPOINT nested');
  await once('dropped');
  await tx.query('ROLLBACK TO nested');
  expect(await once('kept')).toBe('kept');
  await tx.query('RELEASE nested');

  await expect(once('skipped')).rejects.toThrow('used twice in one transaction');
  await tx.query('COMMIT');
});

scenario('O6: a failure that the caller catches does not pass for done', async (t) => {
  const { db, inbox, ctx } = await withContext(t);
  await db.transaction((tx) => inbox.once(tx, ctx, 'ledger', decline).catch(() => {}));
  const once = (result) => db.transaction((tx) => inbox.once(tx, ctx, 'ledger', () => result));
  expect([await once(new Date(0)), await once('later')]).toEqual(
    range(2).map(() => '1970-01-01T00:00:00.000Z'),
  );
});

scenario('O6: undefined, null and any text come back as they were', async (t) => {
  const { db, inbox, ctx } = await withContext(t);
  for (const [index, result] of [undefined, null, '\u0000 "?" $1'].entries()) {
    await db.transaction((tx) => inbox.once(tx, ctx, `\u0000${index}`, () => result));
    expect(await db.transaction((tx) => inbox.once(tx, ctx, `\u0000${index}`, decline))).toBe(
      result,
    );
  }
});

scenario(
  'a pool, a made-up context, a repeated name and a result with no JSON are refused',
  async (t) => {
    const { db, inbox, ctx } = await withContext(t);
    await expect(inbox.once(db.pool, ctx, 'a', decline)).rejects.toThrow(
      'needs an open transaction',
    );
    await expect(inbox.once(db.pool, { ...ctx }, 'a', decline)).rejects.toThrow(
      "the handler's ctx",
    );
    const twice = db.transaction(async (tx) => {
      for (const n of range(2)) await inbox.once(tx, ctx, 'a', () => n);
    });
    await expect(twice).rejects.toMatchObject({ code: 'UNRECOVERABLE' });
    await expect(db.transaction((tx) => inbox.once(tx, ctx, 'a', () => new Map()))).rejects.toThrow(
      "can't be stored",
    );
    expect(await db.count('inbox')).toBe(0);
  },
);

scenario("inboxMaxAge prunes the app's own old rows, and no others", async (t) => {
  const { db, inbox, ctx } = await withContext(t);
  for (const name of ['old', 'new'])
    await db.transaction((tx) => inbox.once(tx, ctx, name, () => name));
  await db.pool.query(`
    UPDATE ${db.schema}.inbox SET created_at = now() - interval '2 days' WHERE result = '"old"';
    INSERT INTO ${db.schema}.inbox VALUES ('key', 'bank:', '"bank"', now() - interval '2 days')`);
  await db.boot([], { inboxMaxAge: '1d' });
  await until(async () => (await db.count('inbox')) === 2);
  expect(await db.count(`inbox WHERE result = '"old"'`)).toBe(0);
});

scenario('O6: inside a step that has been undone since, it runs again', async (t) => {
  let runs = 0;
  const { db, app } = await ledger(t, (book) => [
    t.handler({ retries: 0, onExhausted: 'undo' }, async (_, ctx) => {
      await book(ctx, 'audit');
      await ctx.step('charge', () => book(ctx, 'charge'), { undo: () => book(ctx, 'refund') });
      if (++runs < 3) decline();
    }),
  ]);
  await app.streams.add(t.stream, 1);
  for (const _ of range(2)) {
    await app.untilDeadLetters(t.stream, 1);
    await app.admin.redrive(t.stream);
  }
  await until(() => runs === 3);

  // One audit, three charges and two refunds.
  expect((await db.pool.query(`SELECT 1 FROM ${db.schema}.entries`)).rowCount).toBe(6);
});

scenario('a wait inside inbox.once is refused, and its transaction ends', async (t) => {
  const { db, app, insert } = await ledger(t, () => [
    t.handler({}, (_, ctx) =>
      db.transaction((tx) =>
        app.inbox.once(tx, ctx, 'ledger', async () => [
          await insert(tx),
          await ctx.sleep('rest', '1h'),
        ]),
      ),
    ),
  ]);
  await app.streams.add(t.stream, 1);

  expect((await app.untilDeadLetters(t.stream, 1))[0].error.message).toContain('inbox.once');
  expect((await db.pool.query(`SELECT 1 FROM ${db.schema}.entries`)).rowCount).toBe(0);
});

scenario('O6: an entry id that another program uses again has an effect of its own', async (t) => {
  const { db } = await ledger(t, (book) => [t.handler({}, (_, ctx) => book(ctx))]);
  for (const sale of [1, 2]) {
    await t.redis.xadd(t.stream, '1-0', 'sale', sale);
    await until(async () => (await db.count('entries')) === sale);
    await t.drained();
    await t.redis.del(t.stream);
  }
});

scenario('O6: a row that a restored database sends again has one key and one effect', async (t) => {
  const [keys, headers] = [[], []];
  const { db, app } = await ledger(t, (book) => [
    t.handler({}, async (_, ctx) => {
      await book(ctx);
      headers.push(ctx.headers);
      await ctx.step('charge', (key) => keys.push(key));
    }),
  ]);
  await db.transaction(async (tx) => {
    for (const payload of [1, 1]) await app.outbox.add(tx, t.stream, payload);
    await tx.query(`CREATE TABLE ${db.schema}.backup AS TABLE ${db.schema}.outbox`);
  });
  await db.relayed();
  await db.pool.query(`INSERT INTO ${db.schema}.outbox TABLE ${db.schema}.backup`);
  await until(() => keys.length === 4);

  expect([new Set(keys).size, await db.count('entries'), headers[0]]).toEqual([2, 2, {}]);
});

scenario("O6: such a row's second message never undoes the work of its first", async (t) => {
  const { log, undoable } = effects();
  const db = databaseOf(t);
  const handler = t.handler({}, async (order, ctx) => {
    await undoable(ctx, order);
    if (log.length > 1) await ctx.cancel('Sold out.');
  });
  const app = await db.boot([handler]);
  const [outbox, relay] = [`${db.schema}.outbox`, `${db.schema}.outbox_relay`];
  await db.transaction(async (tx) => {
    await app.outbox.add(tx, t.stream, 'old');
    await tx.query(`CREATE TABLE ${outbox}_backup AS TABLE ${outbox}`);
  });
  await until(() => log.length);
  await Promise.all([db.relayed(), t.drained()]);
  await until(async () => (await db.pool.query(`TABLE ${relay}`)).rows.every((row) => !row.sender));
  await db.pool.query(`
    UPDATE ${relay} SET revision = 0 WHERE prefix NOT LIKE 'redis-messaging:%';
    INSERT INTO ${outbox} TABLE ${outbox}_backup`);
  const [letter] = await app.untilDeadLetters(t.stream, 1);
  await db.transaction((tx) => app.outbox.add(tx, t.stream, 'new'));
  await until(() => log.includes('undo new'));

  expect(log).toEqual(['old', 'old', 'new', 'undo new']);
  expect(letter).toMatchObject({ notUndone: ['old'], headers: {} });
  expect(app.eventsOf('error')).toHaveLength(1);
});
