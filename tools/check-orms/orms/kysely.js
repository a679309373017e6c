import { CamelCasePlugin, Kysely, ParseJSONResultsPlugin, PostgresDialect } from 'kysely';
import pg from 'pg';

export function connect(url) {
  const db = new Kysely({
    dialect: new PostgresDialect({ pool: new pg.Pool({ connectionString: url }) }),
    // Both rewrite the results of raw queries too.
    plugins: [new CamelCasePlugin(), new ParseJSONResultsPlugin()],
  });
  return {
    topLevel: [db],
    transaction: (work) => db.transaction().execute(work),
    insert: (tx, label) => tx.insertInto('entries').values({ label }).execute(),
    close: () => db.destroy(),
  };
}
