import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';

const entries = pgTable('entries', { label: text() });

export function connect(url) {
  // A schema fills `tx.query`, which must not pass for pg's method.
  const db = drizzle(url, { schema: { entries } });
  return {
    topLevel: [db],
    transaction: (work) => db.transaction(work),
    insert: (tx, label) => tx.insert(entries).values({ label }),
    close: () => db.$client.end(),
  };
}
