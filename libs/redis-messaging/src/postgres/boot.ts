import { performance } from 'node:perf_hooks';
import { sleep } from '../async/timers.js';
import { bootFailure } from '../redis/server-check.js';
import type { Database, PostgresError } from './database.js';
import { identifier, type Row, Sql, sql } from './sql.js';
import { TABLE_NAMES, tablesSql } from './tables.js';

const MIN_VERSION = 130_000;
const RIGHTS = ['SELECT', 'INSERT', 'UPDATE', 'DELETE'];
/** Any number that every process agrees on. */
const MIGRATION_LOCK = 7_265_646_973;

/** The fix for a cause that no amount of waiting cures, by its SQLSTATE or its message. */
const FIXES: readonly (readonly [RegExp, string])[] = [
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
}

async function inspectServer(database: Database): Promise<Row> {
  const [server] = await database.query(sql`
        SELECT current_setting('server_version_num') AS version,
          current_setting('transaction_read_only') AS is_read_only,
          current_user::text AS username,
          EXISTS (SELECT FROM pg_namespace WHERE nspname = ${database.settings.schema})::text AS has_schema`);
  return server!;
}

async function untilAnswered<T>(deadline: number, ask: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await ask();
    } catch (error) {
      const { state = '', message } = error as PostgresError;
      const fix = FIXES.find(([form]) => form.test(`${state} ${message}`))?.[1];
      if (fix) throw bootFailure(`Can't connect (${message}). ${fix}`);
      if (performance.now() >= deadline) {
        throw bootFailure(
          `Can't connect (${message}). Start it, check "connection", or raise RedisMessagingModule's "bootTimeout".`,
        );
      }
      await sleep(100);
    }
  }
}

/** The module's tables that exist, each with the rights that the user lacks. */
function inspectTables(database: Database): Promise<Row[]> {
  return database.query(sql`
    SELECT relname::text AS name,
      has_schema_privilege(relnamespace, 'USAGE')::text AS can_use_schema,
      (SELECT string_agg(needed, ', ') FROM unnest(${`{${RIGHTS.join(',')}}`}::text[]) needed
        WHERE NOT has_table_privilege(pg_class.oid, needed)) AS lacks
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = ${database.settings.schema} AND relname = ANY (${`{${TABLE_NAMES.join(',')}}`}::name[])`);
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

function checkTables({ settings }: Database, tables: Row[], username: string): void {
  const [schema, user] = [identifier(settings.schema).text, identifier(username).text];
  const missing = TABLE_NAMES.filter((name) => !tables.some((table) => table.name === name));
  if (missing.length > 0) {
    throw bootFailure(
      `The schema ${schema} lacks the table(s) ${missing.join(', ')}. Run migrationSql() in a migration of yours, or leave "migrate" on.`,
    );
  }
  const denied = tables.find((table) => table.can_use_schema !== 'true' || table.lacks !== null);
  if (!denied) return;
  const lack = denied.lacks
    ? `${denied.lacks} on the table ${denied.name!}`
    : 'USAGE on the schema';
  throw bootFailure(
    `The Postgres user ${user} lacks ${lack}. Run: GRANT USAGE ON SCHEMA ${schema} TO ${user}; GRANT ${RIGHTS.join(', ')} ON ALL TABLES IN SCHEMA ${schema} TO ${user};`,
  );
}
