import { Periodic } from '../async/periodic.js';
import type { Runtime } from '../runtime.js';
import { type Binding, CHECK_PERIOD_MS } from './binding.js';
import type { Database } from './database.js';
import { sql } from './sql.js';

const MAX_PERIOD_MS = 60_000;
const ROWS_PER_TURN = 5000;

/** Deletes the app's inbox rows once they are `maxAge` ms old. */
export function inboxPruner(
  database: Database,
  binding: Binding,
  runtime: Runtime,
  maxAge: number,
): Periodic {
  const { tables, prefix } = database;
  const prune = async (): Promise<number | void> => {
    if (!binding.isConfirmed) return CHECK_PERIOD_MS;
    const [row] = await database.query(sql`
      WITH pruned AS (
        DELETE FROM ${tables.inbox} WHERE key = ANY (ARRAY(
          SELECT key FROM ${tables.inbox}
          WHERE prefix = ${prefix} AND created_at < now() - ${maxAge}::float8 * interval '1 ms'
          LIMIT ${ROWS_PER_TURN}::int FOR UPDATE SKIP LOCKED))
        RETURNING 1)
      SELECT count(*)::text AS count FROM pruned`);
    if (Number(row!.count) === ROWS_PER_TURN) return 0;
  };
  return new Periodic(Math.min(maxAge, MAX_PERIOD_MS), prune, (error) =>
    runtime.reportError('pruning the inbox', error),
  );
}
