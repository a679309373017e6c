import type { Redis } from 'ioredis';
import type pg from 'pg';
import type { Closable } from '../contenders/contender.js';
import type { Order } from '../order.js';

export interface Servers {
  readonly host: string;
  readonly port: number;
  readonly postgresUrl: string;
  readonly redis: Redis;
  readonly pool: pg.Pool;
}

export interface Writer extends Closable {
  add(tx: pg.PoolClient, order: Order): Promise<unknown>;
}

/** An outbox: this package's, or a hand-written one. `name` is its stream and its schema. */
export interface Side {
  /** Makes the table `outbox`, whose column `body` holds the payload. It relays nothing. */
  writer(servers: Servers, name: string): Promise<Writer>;
  /** The table's other columns that a copy of a row needs. */
  readonly COLUMNS: string;
  /** Resolves once it is about to move the rows. */
  relay(servers: Servers, name: string): Promise<Closable>;
}

export async function commit(
  pool: pg.Pool,
  work: (tx: pg.PoolClient) => Promise<unknown>,
): Promise<void> {
  const tx = await pool.connect();
  await tx.query('BEGIN');
  await work(tx);
  await tx.query('COMMIT');
  tx.release();
}
