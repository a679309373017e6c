import type { BindingRecord, StoredBinding } from './binding-verdict.js';
import type { Database } from './database.js';
import { type Sql, sql } from './sql.js';

/** The binding is a row of `outbox_relay`, so that tables from an app's own migration need no change. */
function rowKey({ prefix }: Database): string {
  return `redis-messaging:binding ${prefix}`;
}

/** An expression for the token that is recorded now. */
export function boundToken(database: Database): Sql {
  return sql`(SELECT targets ->> 'token' FROM ${database.tables.outbox_relay} WHERE prefix = ${rowKey(database)})`;
}

export async function readBinding(database: Database): Promise<StoredBinding | undefined> {
  const [row] = await database.query(sql`
    SELECT (targets || jsonb_build_object('revision', revision))::text AS binding
    FROM ${database.tables.outbox_relay} WHERE prefix = ${rowKey(database)}`);
  return row && (JSON.parse(row.binding!) as StoredBinding);
}

/** Replaces `previous`. Resolves to `false` if another process has written since it was read. */
export async function writeBinding(
  database: Database,
  previous: StoredBinding | undefined,
  record: BindingRecord,
): Promise<boolean> {
  const rows = await database.query(sql`
    INSERT INTO ${database.tables.outbox_relay} (prefix, targets, claimed_at)
    VALUES (${rowKey(database)}, ${JSON.stringify(record)}::jsonb, now())
    ON CONFLICT (prefix) DO UPDATE
    SET revision = outbox_relay.revision + 1, targets = excluded.targets, claimed_at = now()
    WHERE outbox_relay.revision = ${previous?.revision}::bigint
    RETURNING 1`);
  return rows.length > 0;
}
