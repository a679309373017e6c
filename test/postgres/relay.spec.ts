import { expect } from '@jest/globals';
import { RedisMessagingHealth } from 'nestjs-redis-messaging';
import { Engine } from '../../libs/redis-messaging/src/engine.js';
import { range } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { ownPostgres, payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

/** A Redis of the test's own, and an app with no relay that has committed 0, 1 and 2. */
async function withBacklog(t, db, options = {}) {
  const server = await t.server(options);
  const redis = t.client(server.url).on('error', () => {});
  const connection = server.url;
  const sender = await db.boot([], { relay: false }, { connection });
  const add = (...payloads) =>
    db.transaction((tx) =>
      Promise.all(payloads.map((each) => sender.outbox.add(tx, t.stream, each))),
    );
  await add(0, 1, 2);
  return {
    server,
    redis,
    connection,
    sender,
    add,
    payloads: () => payloadsIn({ redis }, t.stream),
  };
}

/** The one key that the outbox keeps in Redis for good. */
const TOKENS = 'redis-messaging:outboxes';

const through = (proxy, db) => db.server.url.replace(`:${db.server.port}/`, `:${proxy.port}/`);

scenario.ownServer(
  'O2: a relay that dies between the add and the delete makes one entry',
  async (t) => {
    const db = databaseOf(t);
    const { server, redis, connection, payloads } = await withBacklog(t, db);
    const proxy = await t.proxy(server);
    const cut = proxy.cutBeforeReply(/receipt:outbox/).then(() => proxy.down());
    const first = await db.boot([], {}, { connection: proxy.url, sendTimeout: 200 });
    await cut;
    await first.close();
    expect([await payloads(), await db.count('outbox')]).toEqual([range(3), 3]);
    // However long every process stays down, the receipt is there.
    const [receipt] = await redis.keys('*receipt:outbox*');
    expect(await redis.pttl(receipt)).toBe(-1);

    await db.boot([], {}, { connection });
    await db.relayed();
    expect(await payloads()).toEqual(range(3));
    expect(await lastingKeys(redis)).toEqual([TOKENS, t.stream]);
    expect(await redis.pttl(receipt)).toBeLessThan(600_000);
  },
);

scenario.ownServer(
  'O2: a relay that dies after the delete leaves Redis nothing for good',
  async (t) => {
    const db = databaseOf(t);
    const { redis, connection, payloads } = await withBacklog(t, db);
    const proxy = await t.proxy(db.server);
    const cut = proxy.cutBeforeReply(/WITH finished/).then(() => proxy.down());
    const first = await db.boot([], { connection: through(proxy, db) }, { connection });
    await cut;
    await first.close();
    await until(async () => (await db.count('outbox')) === 0);
    expect(await lastingKeys(redis)).toHaveLength(3);

    await db.boot([], {}, { connection });
    await db.relayed();
    expect([await payloads(), await lastingKeys(redis)]).toEqual([range(3), [TOKENS, t.stream]]);
  },
);

scenario.ownServer(
  'O2: a relay that thaws after another has taken over adds nothing',
  async (t) => {
    const db = databaseOf(t);
    const { redis, connection, add, payloads } = await withBacklog(t, db);
    const thaw = t.gate();
    // The app's own pool, which holds back the answer to the relay's claim.
    const pool = Object.create(db.pool);
    let hasClaimed = false;
    pool.connect = async () => {
      const client = await db.pool.connect();
      const query = async (config) => {
        const result = await client.query(config);
        hasClaimed ||= config.text.includes('WITH picked');
        if (hasClaimed) await thaw.opened;
        return result;
      };
      return Object.assign(Object.create(client), { query });
    };
    const first = await db.boot([], { connection: pool }, { connection });
    await until(() => hasClaimed);
    await db.boot([], {}, { connection });
    await add(3);
    await db.relayed();
    thaw.open();
    await first.close();

    expect([await payloads(), await lastingKeys(redis)]).toEqual([range(4), [TOKENS, t.stream]]);
    expect(first.eventsOf('error')).toEqual([]);
  },
);

scenario('O2: a send lapses before the receipt of its batch can expire', async (t) => {
  const { relayWriter, runtime } = (await t.boot()).nest.get(Engine);
  const { keys } = runtime.sourceOf({ kind: 'stream', name: t.stream });
  const [batch, entries] = [
    { sender: 'a', number: 1 },
    [{ kind: 'add' as const, fields: ['_payload', '1'], options: {} }],
  ];
  const deadline = await relayWriter.deadline();
  const send = (by) => relayWriter.send(keys, batch, { deadline: by, token: null }, entries);
  await send(deadline);
  await relayWriter.forget(keys, batch);
  const receipt = keys.receipt('outbox.a');
  const life = await t.redis.pttl(receipt);
  expect(Date.now() + life).toBeGreaterThan(deadline + 60_000);

  await t.redis.del(receipt);
  await expect(send(deadline - life)).rejects.toThrow('LAPSED');
  expect(await t.redis.xlen(t.stream)).toBe(1);
});

scenario.ownServer(
  'O4, O5: an outage or a full Redis sets nothing aside, and holds no transaction',
  async (t) => {
    const db = await ownPostgres(t);
    const { server, redis, connection, add, payloads } = await withBacklog(t, db, { aof: true });
    await redis.config('SET', 'maxmemory', 1);
    const app = await db.boot([], {}, { connection, sendTimeout: 200 });
    await until(() => app.eventsOf('error').length > 0);
    await server.kill();
    await until(() => app.eventsOf('connection').length > 0);
    await add(3);
    const open = await db.pool.query("SELECT FROM pg_stat_activity WHERE state LIKE 'idle in%'");
    expect(open.rowCount).toBe(0);
    expect(await app.admin.outbox.stats()).toMatchObject({ backlog: 4, setAside: 0 });

    await server.restart();
    await db.relayed();
    expect(await payloads()).toEqual(range(4));
  },
);

scenario.ownServer('the relay goes on after Postgres has crashed, and says so once', async (t) => {
  const db = await ownPostgres(t);
  const app = await db.boot();
  const health = async () => (await app.nest.get(RedisMessagingHealth).check('redis')).redis;
  await db.server.kill();
  await until(async () => /relay is stuck.*Postgres/.test((await health()).message));
  await db.server.restart();
  await db.transaction((tx) => app.outbox.add(tx, t.stream, 1));
  await db.relayed();
  await until(async () => (await health()).status === 'up');

  expect(await payloadsIn(t, t.stream)).toEqual([1]);
  expect(app.eventsOf('error')).toHaveLength(1);
});

scenario.ownServer('new rows arrive after a restore to a server with other ids', async (t) => {
  const [old, restored] = await Promise.all([ownPostgres(t), ownPostgres(t)]);
  const proxy = await t.proxy(old.server);
  await restored.pool.query(`ALTER USER postgres PASSWORD '${old.server.password}'`);
  const app = await old.boot([], { connection: through(proxy, old) });
  const add = (db, n) =>
    db.transaction((tx) => app.outbox.add(tx, t.stream, n)).then(() => db.relayed());
  await add(old, 0);
  const dump = await old.server.run('pg_dump', [old.server.url]);
  for (const n of [1, 2, 3]) await add(old, n);

  const url = restored.server.url.replace(restored.server.password, old.server.password);
  await old.server.run('psql', ['--set=ON_ERROR_STOP=1', url], dump);
  proxy.redirect(restored.server.port);
  proxy.reset();
  for (const n of [4, 5]) await add(restored, n);
  expect(await payloadsIn(t, t.stream)).toEqual(range(6));
});

scenario(
  'O4: a refused row holds up only its key, and can be sent again or discarded',
  async (t) => {
    const db = databaseOf(t);
    const app = await db.boot();
    const { outbox } = app.admin;
    const add = async (stream, payload, key) => {
      await db.transaction((tx) => app.outbox.add(tx, stream, payload, { key }));
      await db.relayed();
    };
    await t.redis.set(t.stream, 'not a stream');
    await db.transaction(async (tx) => {
      for (const [payload, key] of [['a1', 'a'], ['a2', 'a'], ['b1', 'b'], ['none']])
        await app.outbox.add(tx, t.stream, payload, { key });
      await app.outbox.add(tx, `${t.id}-other`, 'a0', { key: 'a' });
    });
    await db.relayed();
    await t.redis.del(t.stream);
    for (const [payload, key] of [['a3', 'a'], ['b2', 'b'], ['c1', 'c'], ['free']])
      await add(t.stream, payload, key);

    expect(await payloadsIn(t, `${t.id}-other`)).toEqual(['a0']);
    expect(await payloadsIn(t, t.stream)).toEqual(['c1', 'free']);
    expect(await outbox.stats()).toEqual({ backlog: 0, oldestAge: 0, setAside: 3, held: 3 });
    const rows = await outbox.setAside();
    expect(rows.map(({ payload, key }) => [payload, key])).toEqual([
      ['a1', 'a'],
      ['b1', 'b'],
      ['none', undefined],
    ]);
    expect(rows[0]).toMatchObject({
      stream: t.stream,
      error: expect.stringContaining('WRONGTYPE'),
    });
    expect(await outbox.setAside({ after: rows[0].id, limit: 1 })).toEqual([rows[1]]);
    expect(app.eventsOf('set-aside')).toMatchObject([{ stream: t.stream, count: 4 }]);
    const { redis } = await app.nest
      .get(RedisMessagingHealth)
      .check('redis', { outbox: { maxSetAside: 0 }, timeout: '10s' });
    expect(redis).toMatchObject({ status: 'down', outbox: { setAside: 3 } });

    await expect(outbox.discard({})).rejects.toThrow('"ids" is required');
    expect(await outbox.discard({ ids: [rows[1].id] })).toBe(1);
    await db.relayed();
    expect(
      (await Promise.all([outbox.resend(), outbox.resend()])).toSorted((a, b) => a - b),
    ).toEqual([0, 2]);
    await db.relayed();
    expect((await payloadsIn(t, t.stream)).slice(2)).toEqual(['b2', 'a1', 'a2', 'none', 'a3']);
    expect(await db.count('outbox_set_aside')).toBe(0);
  },
);

scenario('O4: a resend under traffic keeps the order of its key, and strands no row', async (t) => {
  const db = databaseOf(t);
  const [app] = await Promise.all([db.boot(), db.boot()]);
  const add = (n) => db.transaction((tx) => app.outbox.add(tx, t.stream, n, { key: 'a' }));
  await t.redis.set(t.stream, 'not a stream');
  await add(0);
  await db.relayed();
  const traffic = (async () => {
    for (let n = 1; n < 300; n++) await add(n);
  })();
  while ((await db.count('outbox_set_aside')) < 100) await app.admin.outbox.resend();
  await t.redis.del(t.stream);
  await until(async () => (await app.admin.outbox.resend(), await t.redis.exists(t.stream)));
  await traffic;
  await db.relayed();
  expect(await payloadsIn(t, t.stream)).toEqual(range(300));
});

scenario.ownServer('O4: a row that is too large for Redis is set aside alone', async (t) => {
  const db = databaseOf(t);
  const args = ['--proto-max-bulk-len', '1mb'];
  const { connection, add, payloads } = await withBacklog(t, db, { args });
  await add('x'.repeat(6_000_000), 3);
  const app = await db.boot([], {}, { connection });
  await db.relayed();
  expect(await payloads()).toEqual(range(4));
  expect(await app.admin.outbox.stats()).toMatchObject({ setAside: 1 });
});

scenario.ownServer(
  'the relay goes on after a person has deleted the rows of its batch',
  async (t) => {
    const db = databaseOf(t);
    const { redis, connection, add, payloads } = await withBacklog(t, db);
    await redis.config('SET', 'maxmemory', 1);
    const app = await db.boot([], {}, { connection });
    await until(() => app.eventsOf('error').length > 0);
    await db.pool.query(`DELETE FROM ${db.schema}.outbox`);
    await db.relayed();
    await redis.config('SET', 'maxmemory', 0);
    await add(3);
    await db.relayed();
    expect(await payloads()).toEqual([3]);
  },
);

scenario('O4: no row is both sent and set aside', async (t) => {
  const db = databaseOf(t);
  const app = await db.boot();
  await t.redis.set(`{${t.stream}}:scheduled`, 'not a hash');
  await db.transaction(async (tx) => {
    await app.outbox.add(tx, t.stream, 1);
    await app.outbox.schedule(tx, t.stream, 2, { delay: '1h' });
  });
  await db.relayed();
  expect([await t.redis.xlen(t.stream), await db.count('outbox_set_aside')]).toEqual([0, 2]);
});

scenario('O4: a row that a person has broken holds up only its key', async (t) => {
  const db = databaseOf(t);
  const app = await db.boot();
  await db.transaction(async (tx) => {
    for (const payload of ['a1', 'b1', 'b2', 'c1'])
      await app.outbox.add(tx, t.stream, payload, { key: payload[0] });
    await tx.query(`UPDATE ${db.schema}.outbox SET body = 'broken' WHERE id = 2`);
  });
  await db.relayed();
  expect(await payloadsIn(t, t.stream)).toEqual(['a1', 'c1']);
  expect(await app.admin.outbox.stats()).toMatchObject({ setAside: 1, held: 1 });
  expect(await app.admin.outbox.setAside()).toMatchObject([{ payload: 'broken' }]);
});
