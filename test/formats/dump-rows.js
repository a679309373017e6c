import pg from 'pg';
import { argumentOf } from './dump.js';

const SCHEMA = 'redis_messaging';

/** The rows of the package's tables, by table. Each value is `null`, or an argument as in dump.js. */
export async function dumpRows(url, now) {
  const { TIMESTAMPTZ } = pg.types.builtins;
  const getTypeParser = (type) => (text) =>
    type === TIMESTAMPTZ ? { date: Date.parse(text) - now } : argumentOf(text, now);
  const client = new pg.Client(url);
  await client.connect();
  try {
    const listing = 'SELECT tablename FROM pg_tables WHERE schemaname = $1 ORDER BY 1';
    const rows = {};
    for (const { tablename } of (await client.query(listing, [SCHEMA])).rows) {
      const text = `SELECT * FROM ${SCHEMA}.${tablename} ORDER BY 1, 2`;
      rows[tablename] = (await client.query({ text, types: { getTypeParser } })).rows;
    }
    return rows;
  } finally {
    await client.end();
  }
}
