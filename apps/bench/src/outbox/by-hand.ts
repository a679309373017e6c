import { Redis } from 'ioredis';
import type { Closable } from '../contenders/contender.js';
import type { Servers, Writer } from './side.js';

export const COLUMNS = 'stream';

export async function writer({ pool }: Servers, name: string): Promise<Writer> {
  await pool.query(
    `CREATE SCHEMA "${name}"; CREATE TABLE "${name}".outbox (id bigserial PRIMARY KEY, stream text, body text)`,
  );
  const insert = `INSERT INTO "${name}".outbox (stream, body) VALUES ($1, $2)`;
  return {
    add: (tx, order) => tx.query(insert, [name, JSON.stringify(order)]),
    close: () => Promise.resolve(),
  };
}

/** It repeats rows after a crash, and only one process may run it. It ends with the backlog. */
export async function relay({ host, port, pool }: Servers, name: string): Promise<Closable> {
  const redis = new Redis({ host, port });
  await redis.ping();
  const loop = async (): Promise<void> => {
    for (;;) {
      const { rows } = await pool.query<{ id: string; stream: string; body: string }>(
        `SELECT id, stream, body FROM "${name}".outbox ORDER BY id LIMIT 500`,
      );
      if (rows.length === 0) return redis.disconnect();
      const pipeline = redis.pipeline();
      for (const { stream, body } of rows) pipeline.xadd(stream, '*', 'payload', body);
      await pipeline.exec();
      await pool.query(`DELETE FROM "${name}".outbox WHERE id = ANY ($1)`, [
        rows.map(({ id }) => id),
      ]);
    }
  };
  const ended = loop();
  return { close: () => ended };
}
