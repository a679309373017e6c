import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { expect } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { migrationSql, Outbox } from 'nestjs-redis-messaging/postgres';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { freePort } from '../../tools/redis/index.js';
import { range } from '../support/handlers.js';
import { capturingLogger } from '../support/logs.js';
import { payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();
const SECRET = 'hunter2-secret';

const failureOf = (booting) =>
  booting.then(
    () => 'it booted',
    (error) => {
      expect(inspect(error, { depth: 9 })).not.toContain(SECRET);
      return `${error.code} ${error.message}`;
    },
  );

async function userOf(db, setting = '') {
  await db.pool.query(`CREATE USER ${db.schema} PASSWORD '${SECRET}'; ${setting}`);
  return `postgres://${db.schema}:${SECRET}@127.0.0.1:${db.server.port}/postgres`;
}

scenario('a bad connection stops the boot with its cause and fix, and no password', async (t) => {
  const db = databaseOf(t);
  const { port, url } = db.server;
  const cases = [
    [
      `postgres://postgres:${SECRET}@127.0.0.1:${port}/postgres`,
      /BOOT_FAILED.*authentication failed.*Check the user/,
    ],
    [url.replace(/postgres$/, 'shop'), /"shop" does not exist.*Create that database/],
    [`postgres://a:${SECRET}@127.0.0.1:${await freePort()}/b`, /ECONNREFUSED.*Start it/],
    [`postgres://a:${SECRET}#/x@127.0.0.1:${port}/b`, /Invalid URL.*Percent-encode/],
    [`mysql://a:${SECRET}@127.0.0.1:${port}/b`, /INVALID_OPTION.*must be a URL such as/],
    [{ password: SECRET }, /needs "host" or "connectionString"/],
    [{ host: '127.0.0.1', port, username: 'a', password: SECRET }, /pg calls "username" "user"/],
    [undefined, /"connection" is required/],
  ];
  for (const [connection, failure] of cases)
    expect(await failureOf(db.boot([], { connection }, { bootTimeout: 300 }))).toMatch(failure);
});

scenario('a read-only server stops the boot', async (t) => {
  const db = databaseOf(t);
  const connection = await userOf(
    db,
    `ALTER USER ${db.schema} SET default_transaction_read_only = on`,
  );
  expect(await failureOf(db.boot([], { connection }))).toMatch(
    /read-only.*Point "connection" at a primary/,
  );
});

scenario('a missing table or right stops the boot, and the advice mends it', async (t) => {
  const db = databaseOf(t);
  const connection = await userOf(db);
  expect(await failureOf(db.boot([], { migrate: 'false' }))).toMatch(
    /lacks the table.*migrationSql/,
  );
  expect(await failureOf(db.boot([], { connection }))).toMatch(
    /permission denied.*Grant the user CREATE/,
  );
  await db.pool.query(migrationSql(db.schema) + migrationSql(db.schema));
  const [, grants] = /lacks SELECT.*Run: (.*)/.exec(await failureOf(db.boot([], { connection })));
  await db.pool.query(grants);

  const { outbox } = await db.boot([], { connection: ` ${connection}\n` });
  const tx = await db.begin();
  await tx.query(`SET ROLE ${db.schema}`);
  await outbox.add(tx, t.stream, 1);
  await tx.query('COMMIT');
  await db.relayed();
  expect(await payloadsIn(t, t.stream)).toEqual([1]);
});

scenario('apps that boot together make the tables once, under any name', async (t) => {
  const db = databaseOf(t);
  const schema = `Shop"; DROP SCHEMA public; -- ? $1 \\ é`;
  const [{ outbox }] = await Promise.all(range(4).map(() => db.boot([], { schema })));
  await db.transaction((tx) => outbox.add(tx, t.stream, 1));
  await until(() => t.redis.xlen(t.stream));
  const found = await db.pool.query('SELECT FROM pg_tables WHERE schemaname = $1', [schema]);
  expect(found.rowCount).toBe(4);
});

scenario("the app's own pool is used, and left open", async (t) => {
  const db = databaseOf(t);
  await (await db.boot([], { connection: db.pool })).close();
  expect(await db.count('outbox')).toBe(0);
});

scenario('the module needs RedisMessagingModule', async (t) => {
  const db = databaseOf(t);
  expect(await failureOf(t.bootModule({ imports: [db.module()] }))).toMatch(
    'needs RedisMessagingModule',
  );
});

scenario.ownServer("TestMessaging's settled waits for the outbox", async (t) => {
  const db = databaseOf(t);
  const messaging = await TestMessaging.start({ url: (await t.server()).url });
  t.defer(() => messaging.stop());
  const handler = t.handler();
  // The relay hears late that it has deleted the rows, and only then publishes.
  const pool = Object.create(db.pool);
  pool.connect = async () => {
    const client = await db.pool.connect();
    const query = async (config) => {
      const result = await client.query(config);
      return config.text.includes('WITH finished') ? sleep(300, result) : result;
    };
    return Object.assign(Object.create(client), { query });
  };
  const builder = Test.createTestingModule({
    imports: [t.module(), db.module({ connection: pool })],
    providers: [handler],
  });
  const app = await t.start(await messaging.attach(builder).setLogger(capturingLogger).compile());
  await db.transaction(async (tx) => {
    await app.nest.get(Outbox).add(tx, t.stream, 1);
    await app.nest.get(Outbox).publish(tx, t.channel, { id: 2 });
  });
  await messaging.settled({ timeout: '15s' });

  expect(handler.payloads).toEqual([1]);
  expect(messaging.published(t.channel)).toEqual([{ channel: t.channel, payload: { id: 2 } }]);
});
