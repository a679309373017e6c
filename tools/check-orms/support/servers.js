import pg from 'pg';
import { startPostgres } from '../../../build/check-orms/tools/postgres/index.js';
import { startPgBouncer } from '../../../build/check-orms/tools/postgres/pgbouncer.js';
import { startRedis } from '../../../build/check-orms/tools/redis/index.js';

/** Fewer than the suite's concurrent transactions, so that they have to share. */
const BOUNCER_POOL_SIZE = 3;

export async function startServers() {
  const [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
  const bouncer = await startPgBouncer(postgres, BOUNCER_POOL_SIZE);
  const observer = new pg.Pool({ connectionString: postgres.url });
  await observer.query('CREATE TABLE entries (id serial PRIMARY KEY, label text NOT NULL)');
  return {
    redis,
    postgres,
    bouncer,
    /** Counts committed rows, from a connection that no ORM has. */
    async count(from, values) {
      const { rows } = await observer.query(`SELECT count(*)::int FROM ${from}`, values);
      return rows[0].count;
    },
    async stop() {
      await observer.end();
      await bouncer.stop();
      await Promise.all([redis.stop(), postgres.stop()]);
    },
  };
}
