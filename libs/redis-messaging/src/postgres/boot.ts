import { performance } from 'node:perf_hooks';
import { throughOutages } from '../redis/outages.js';
import { bootFailure } from '../redis/server-check.js';
import type { Database, PostgresError } from './database.js';
import { identifier, type Row, Sql, sql } from './sql.js';
import { checkTables, inspectTables } from './table-check.js';
import { jobIndexesSql, TABLE_NAMES, tablesSql } from './tables.js';

const MIN_VERSION = 130_000;
/** Any number that every process agrees on. */
const MIGRATION_LOCK = 7_265_646_973;

/** The fix for a cause that no amount of waiting cures, by its SQLSTATE or its message. */
const FIXES: readonly (readonly [RegExp, string])[] = [
  [
    /pg_hba.*(no encryption|SSL off)/,
    'The server takes only TLS, or no connection from this host. Add "?sslmode=verify-full" to the URL in "connection", or give "ssl".',
  ],
  [/pg_hba/, "Allow this host and user in the server's pg_hba.conf, or in its host's firewall."],
  [/client certificate|certificate required/i, 'Give "ssl: { cert, key }" in "connection".'],
  [
    /(SSL|TLS)\b.*\brequired|connection is insecure/i,
    'The server takes only TLS. Add "?sslmode=verify-full" to the URL in "connection", or give "ssl".',
  ],
  [/does not support SSL/, 'Set "sslmode=disable" in "connection", or turn TLS on in the server.'],
  [
    /ERR_TLS_CERT_ALTNAME_INVALID/,
    'Use a host name that the certificate has in "connection", or give "ssl: { ca, checkServerIdentity }".',
  ],
  [
    /SELF_SIGNED|UNABLE_TO_(GET|VERIFY)/,
    `pg checks the certificate even with "sslmode=require". Give its authority in "connection", as "sslrootcert=<file>" in the URL or as "ssl: { ca }" with that file's content. "sslmode=no-verify" skips the check.`,
  ],
  [/^28|password|SASL/i, 'Check the user and the password in "connection".'],
  [/^3D000|no such database/, 'Create that database, or check its name in "connection".'],
  [/^42501/, 'Grant the user CONNECT on the database.'],
  [/certificate|SSL/i, 'Check "sslmode" or "ssl" in "connection".'],
  [/Invalid URL|URI malformed/, "Percent-encode any special character in the URL's password."],
];

/** Waits for Postgres until `timeout`, makes the tables where it may, and throws if they can't be used. */
export async function prepareDatabase(database: Database, timeout: number): Promise<void> {
  const deadline = performance.now() + timeout;
  const server = await untilAnswered(deadline, () => inspectServer(database));
  if (Number(server.version) < MIN_VERSION) {
    throw bootFailure('The outbox needs Postgres 13 or later. Upgrade the server in "connection".');
  }
  if (server.is_read_only === 'on') {
    throw bootFailure(
      'Postgres is read-only: it is a standby, or default_transaction_read_only is on. Point "connection" at a primary that takes writes.',
    );
  }
  let tables = await untilAnswered(deadline, () => inspectTables(database));
  if (tables.length < TABLE_NAMES.length && database.settings.migrate) {
    await migrate(database, server.has_schema === 'true');
    tables = await untilAnswered(deadline, () => inspectTables(database));
  }
  checkTables(database, tables, server.username!);
  if (database.settings.migrate) await addJobIndexes(database);
}

/** For tables of an earlier release. If they are busy or another user's, the next boot tries again. */
async function addJobIndexes(database: Database): Promise<void> {
  const statements = `SET LOCAL lock_timeout = 250; SELECT pg_advisory_xact_lock(${MIGRATION_LOCK});`;
  try {
    const found = await database.query(sql`
      SELECT FROM pg_indexes WHERE schemaname = ${database.settings.schema} AND indexname = 'outbox_jobs'`);
    if (found.length === 0)
      await database.query(new Sql([statements + jobIndexesSql(database.tables).text]));
  } catch {
    // Lookups work without them.
  }
}

async function inspectServer(database: Database): Promise<Row> {
  const [server] = await database.query(sql`
        SELECT current_setting('server_version_num') AS version,
          current_setting('transaction_read_only') AS is_read_only,
          current_user::text AS username,
          EXISTS (SELECT FROM pg_namespace WHERE nspname = ${database.settings.schema})::text AS has_schema`);
  return server!;
}

function fixFor(error: unknown): string | undefined {
  const { state = '', message } = error as PostgresError;
  return FIXES.find(([form]) => form.test(`${state} ${message}`))?.[1];
}

/** An error with a known fix, such as a wrong password, fails the boot at once. */
function untilAnswered<T>(deadline: number, ask: () => Promise<T>): Promise<T> {
  const shouldRetry = (error: unknown): boolean => !fixFor(error);
  return throughOutages(ask, { shouldRetry, deadline, longestPause: 100 }).catch((error: Error) => {
    const fix =
      fixFor(error) ??
      `Start it, check "connection", or raise RedisMessagingModule's "bootTimeout".`;
    throw bootFailure(`Can't connect (${error.message}). ${fix}`);
  });
}

/** One message is one transaction. `CREATE SCHEMA` needs its right even where the schema exists. */
async function migrate(database: Database, hasSchema: boolean): Promise<void> {
  const schema = identifier(database.settings.schema).text;
  const statements = [
    `SELECT pg_advisory_xact_lock(${MIGRATION_LOCK});`,
    hasSchema ? '' : `CREATE SCHEMA IF NOT EXISTS ${schema};`,
    tablesSql(database.tables),
  ];
  await database.query(new Sql([statements.join('')])).catch(({ message }: PostgresError) => {
    throw bootFailure(
      `Can't make the tables in the schema ${schema} (${message}). Grant the user CREATE, or run migrationSql() as another user and set "migrate: false".`,
    );
  });
}
