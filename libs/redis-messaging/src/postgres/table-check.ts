import { bootFailure } from '../redis/server-check.js';
import type { Database } from './database.js';
import { identifier, type Row, sql } from './sql.js';
import { TABLE_NAMES } from './tables.js';

const RIGHTS = ['SELECT', 'INSERT', 'UPDATE', 'DELETE'];

/** The column that must be unique on its own, and what would happen otherwise. */
const UNIQUE: Readonly<Record<string, readonly [column: string, harm: string]>> = {
  inbox: ['key', "an inbox's function could run twice"],
  outbox_relay: ['prefix', 'two relays could send one row'],
};

/** The module's tables that exist, each with what the user lacks and what the guarantees rest on. */
export function inspectTables(database: Database): Promise<Row[]> {
  return database.query(sql`
    SELECT relname::text AS name,
      has_schema_privilege(relnamespace, 'USAGE')::text AS can_use_schema,
      (SELECT string_agg(needed, ', ') FROM unnest(${`{${RIGHTS.join(',')}}`}::text[]) needed
        WHERE NOT has_table_privilege(own.oid, needed)) AS lacks,
      to_json(ARRAY(
        SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
        WHERE indrelid = own.oid AND indnkeyatts = 1
          AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL
          AND (relkind = 'p' OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = own.oid))
      ))::text AS unique_columns,
      (SELECT min(part.oid::regclass::text) FROM pg_class part
        WHERE part.relpersistence = 'u' AND part.relkind = 'r'
          AND (part.oid = own.oid OR part.oid IN (SELECT relid FROM pg_partition_tree(own.oid)))
      ) AS unlogged,
      (SELECT min(seqrelid::regclass::text) FROM pg_depend
        JOIN pg_sequence ON classid = 'pg_class'::regclass AND seqrelid = objid
        JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
        WHERE refobjid = own.oid AND attname = 'id' AND (seqcache > 1 OR seqincrement < 0)
      ) AS unordered_sequence,
      EXISTS (SELECT FROM pg_attribute
        WHERE attrelid = own.oid AND attname = 'created_at' AND atttypmod BETWEEN 0 AND 5
      )::text AS rounds_time,
      (row_security_active(own.oid) AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = own.oid)
      )::text AS hides_rows
    FROM pg_class own JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = ${database.settings.schema} AND relname = ANY (${`{${TABLE_NAMES.join(',')}}`}::name[])`);
}

/** Throws if a table is missing, can't be used, or was changed in a way that breaks a guarantee. */
export function checkTables({ settings }: Database, tables: Row[], username: string): void {
  const [schema, user] = [identifier(settings.schema).text, identifier(username).text];
  const missing = TABLE_NAMES.filter((name) => !tables.some((table) => table.name === name));
  if (missing.length > 0) {
    throw bootFailure(
      `The schema ${schema} lacks the table(s) ${missing.join(', ')}. Run migrationSql() in a migration of yours, or leave "migrate" on.`,
    );
  }
  for (const table of tables) {
    const failure = deniedRight(table, schema, user) ?? brokenRule(table, schema);
    if (failure) throw bootFailure(failure);
  }
}

function deniedRight(table: Row, schema: string, user: string): string | undefined {
  if (table.can_use_schema === 'true' && table.lacks === null) return undefined;
  const lack = table.lacks ? `${table.lacks} on the table ${table.name!}` : 'USAGE on the schema';
  return `The Postgres user ${user} lacks ${lack}. Run: GRANT USAGE ON SCHEMA ${schema} TO ${user}; GRANT ${RIGHTS.join(', ')} ON ALL TABLES IN SCHEMA ${schema} TO ${user};`;
}

function brokenRule(table: Row, schema: string): string | undefined {
  const name = `${schema}.${table.name!}`;
  const [column, harm] = UNIQUE[table.name!] ?? [];
  if (column && !(JSON.parse(table.unique_columns!) as string[]).includes(column)) {
    return `In the table ${name}, "${column}" alone is not unique at every insert, so ${harm}. Give it the primary key from migrationSql(), and partition it by nothing but "${column}".${column === 'key' ? ' To delete old rows, set "inboxMaxAge".' : ''}`;
  }
  if (table.unlogged) {
    return `The table ${name} is unlogged, so a crash or a failover would empty it. Run: ALTER TABLE ${table.unlogged} SET LOGGED;`;
  }
  if (table.name === 'outbox' && table.unordered_sequence) {
    return `The ids of the table ${name} don't follow the order of the inserts, so messages would be reordered. Run: ALTER SEQUENCE ${table.unordered_sequence} CACHE 1 INCREMENT 1;`;
  }
  if (table.name === 'inbox' && table.rounds_time === 'true') {
    return `The table ${name} rounds "created_at", so a name that is used twice in a transaction would be skipped with no error. Run: ALTER TABLE ${name} ALTER created_at TYPE timestamptz;`;
  }
  if (table.hides_rows === 'true') {
    return `The table ${name} has row-level security and no policy, so its rows are hidden from this user. Run: ALTER TABLE ${name} DISABLE ROW LEVEL SECURITY;`;
  }
  return undefined;
}
