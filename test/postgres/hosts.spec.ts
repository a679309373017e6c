import { expect } from '@jest/globals';
import { migrationSql } from 'nestjs-redis-messaging/postgres';
import pg from 'pg';
import { certificateFor } from '../support/certificate.js';
import { range } from '../support/handlers.js';
import { ownPostgres, payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

const outcomeOf = (booting) =>
  booting.then(
    (app) => app.close().then(() => 'it booted'),
    (error) => error.message,
  );

scenario(
  'a table that would break a guarantee stops the boot, and the advice mends it',
  async (t) => {
    const db = databaseOf(t);
    const inbox = (rest) =>
      `DROP TABLE inbox; CREATE TABLE inbox (key text, prefix text, result text, created_at timestamptz DEFAULT now(), ${rest}`;
    const NOT_UNIQUE = /inbox, "key" alone is not unique/;
    const cases = [
      [inbox('PRIMARY KEY (key, created_at)) PARTITION BY RANGE (created_at)'), NOT_UNIQUE],
      [inbox('PRIMARY KEY (key) DEFERRABLE)'), NOT_UNIQUE],
      [inbox("CHECK (true)); CREATE UNIQUE INDEX ON inbox (key) WHERE prefix = 'a'"), NOT_UNIQUE],
      ['CREATE TABLE inbox_2027 () INHERITS (inbox)', NOT_UNIQUE],
      [inbox('PRIMARY KEY (key)) PARTITION BY HASH (key)'), /it booted/],
      [
        'ALTER TABLE outbox_relay DROP CONSTRAINT outbox_relay_pkey',
        /"prefix" alone is not unique/,
      ],
      ['ALTER TABLE outbox SET UNLOGGED', /outbox is unlogged/],
      ['ALTER TABLE outbox ALTER id SET CACHE 20', /would be reordered/],
      ['ALTER TABLE inbox ALTER created_at TYPE timestamptz(3)', /rounds "created_at"/],
      ['ALTER TABLE outbox ENABLE ROW LEVEL SECURITY', /row-level security and no policy/],
    ];
    await db.pool.query(`CREATE USER ${db.schema} PASSWORD 'secret'`);
    const connection = `postgres://${db.schema}:secret@127.0.0.1:${db.server.port}/postgres`;
    for (const [index, [change, expected]] of cases.entries()) {
      const schema = `${db.schema}_${index}`;
      await db.pool.query(
        `${migrationSql(schema)} SET LOCAL search_path = ${schema}; ${change};
      GRANT USAGE ON SCHEMA ${schema} TO ${db.schema};
      GRANT ALL ON ALL TABLES IN SCHEMA ${schema} TO ${db.schema}`,
      );
      const outcome = await outcomeOf(db.boot([], { connection, schema }));
      expect(outcome).toMatch(expected);
      const [, repair] = /Run: (.*)/.exec(outcome) ?? [];
      if (!repair) continue;
      await db.pool.query(repair);
      expect(await outcomeOf(db.boot([], { connection, schema }))).toBe('it booted');
    }
  },
);

scenario.ownServer('each form of TLS works, or its error names the cause', async (t) => {
  const db = await ownPostgres(t);
  const { cert, key, certFile } = await certificateFor(t, 'IP:127.0.0.1');
  const { url, host, port, password } = db.server;
  const boot = (connection) => outcomeOf(db.boot([], { connection }, { bootTimeout: '1h' }));
  expect(await boot(`${url}?sslmode=verify-full`)).toMatch(/does not support SSL.*sslmode=disable/);
  await db.server.requireTls(cert, key);

  const [ca, user] = [cert, 'postgres'];
  const [BOOTED, UNTRUSTED] = [/it booted/, /self.signed.*Give its authority/];
  const cases = [
    [url, /takes only TLS.*sslmode/],
    [{ host, port, user, password }, /takes only TLS/],
    [`${url}?ssl=false`, /takes only TLS/],
    [`${url}?sslmode=verify-full&channel_binding=require`, UNTRUSTED],
    [`${url}?sslmode=verify-full&sslrootcert=system`, UNTRUSTED],
    [`${url}?ssl=require`, UNTRUSTED],
    [{ host, port, user, password, ssl: 'require' }, UNTRUSTED],
    [{ host, port, user, password, sslmode: 'require' }, /Give "ssl" instead/],
    [`${url}?sslrootcert=${certFile}.missing`, /ENOENT.*the files that it names/],
    [
      { connectionString: `${url}?sslmode=verify-full`, ssl: { rejectUnauthorized: false } },
      UNTRUSTED,
    ],
    [`${url}?sslmode=no-verify`, BOOTED],
    [`${url}?sslmode=verify-full&sslrootcert=${certFile}`, BOOTED],
    [{ connectionString: url, ssl: { ca } }, BOOTED],
    [{ connectionString: `${url}?sslmode=require`, ssl: { ca } }, BOOTED],
    [{ connectionString: `${url}?sslmode=`, ssl: { ca } }, BOOTED],
    [{ connectionString: `${url}?sslnegotiation=postgres`, ssl: { ca } }, BOOTED],
    [{ connectionString: `${url}?ssl=true`, ssl: { rejectUnauthorized: false } }, BOOTED],
    [{ connectionString: `${url}?uselibpqcompat=true&sslmode=verify-ca`, ssl: { ca } }, BOOTED],
    [
      {
        connectionString: `${url}?uselibpqcompat=true&sslmode=require`,
        ssl: { ca: (await certificateFor(t, 'IP:127.0.0.1')).cert },
      },
      UNTRUSTED,
    ],
    [`${url.replace(password, 'wrong')}?sslmode=no-verify`, /Check the user and the password/],
  ];
  for (const [connection, expected] of cases) expect(await boot(connection)).toMatch(expected);
});

for (const [index, level] of ['serializable', 'repeatable read'].entries()) {
  scenario(`relays log no error where the default isolation is ${level}`, async (t) => {
    const db = databaseOf(t);
    const user = `isolated${index}`;
    await db.pool.query(`CREATE USER ${user} SUPERUSER PASSWORD 'secret';
      ALTER USER ${user} SET default_transaction_isolation = '${level}'`);
    const connection = `postgres://${user}:secret@127.0.0.1:${db.server.port}/postgres`;
    const app = await db.boot([], { connection });
    await db.transaction((tx) => app.outbox.add(tx, t.stream, 0));
    await db.relayed();

    // What another relay's claim does: it changes the row while this relay's claim waits for it.
    const rival = await db.begin();
    await rival.query(`UPDATE ${db.schema}.outbox_relay SET revision = revision + 1`);
    await db.transaction((tx) => app.outbox.add(tx, t.stream, 1));
    const blocked = `SELECT FROM pg_stat_activity
      WHERE usename = '${user}' AND wait_event_type = 'Lock' AND query LIKE '%WITH picked%'`;
    await until(async () => (await db.pool.query(blocked)).rowCount);
    await rival.query('COMMIT');
    await db.relayed();

    expect(await payloadsIn(t, t.stream)).toEqual(range(2));
    expect(app.eventsOf('error')).toEqual([]);
  });
}

scenario("quotes and backslashes in the app's prefix stay text", async (t) => {
  const db = databaseOf(t);
  const prefix = `it's \\'; $1 é:`;
  const app = await db.boot([], {}, { prefix });
  await db.transaction((tx) => app.outbox.add(tx, t.stream, 1));
  await db.relayed();
  expect(await payloadsIn(t, prefix + t.stream)).toEqual([1]);
});

for (const owner of ["the module's", "the app's"]) {
  scenario(`close does not wait for a silent Postgres, on ${owner} pool`, async (t) => {
    const db = databaseOf(t);
    const proxy = await t.proxy(db.server);
    const url = db.server.url.replace(`:${db.server.port}/`, `:${proxy.port}/`);
    // With no timeout, pool.end() would wait for good for a connection that the silence cut short.
    const config = { connectionString: url, connectionTimeoutMillis: 10_000 };
    const pool = owner === "the app's" && new pg.Pool(config);
    const app = await db.boot([], { connection: pool || url }, { shutdownTimeout: 200 });
    await db.transaction((tx) => app.outbox.add(tx, t.stream, 1));
    await db.relayed();
    // A repair may take ten minutes, so only a close that drops it can end within the test.
    const rival = await db.begin();
    await rival.query(`SELECT FROM ${db.schema}.outbox_relay WHERE prefix = '' FOR UPDATE`);
    const repair = app.admin.outbox.resend().catch((error) => error.code);
    const blocked = `SELECT FROM pg_stat_activity WHERE ${rival.processID} = ANY (pg_blocking_pids(pid))`;
    await until(async () => (await db.pool.query(blocked)).rowCount);
    proxy.blackHole();

    await app.close();
    expect(await repair).toBe('POSTGRES_FAILED');
    if (pool) await pool.end();
  });
}
