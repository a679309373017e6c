import { Injectable } from '@nestjs/common';
import pg from 'pg';
import { Kind, LedgerWriter } from '../ledger.js';
import { Assignment } from './protocol.js';

const CONNECTIONS = 4;

/** The app's own way to Postgres, apart from the library's. */
@Injectable()
export class Transactions {
  private readonly pool: pg.Pool;

  constructor({ databaseUrl }: Assignment, ledger: LedgerWriter) {
    this.pool = new pg.Pool({ connectionString: databaseUrl, max: CONNECTIONS });
    // The pool repeats an idle client's error, and with no listener either would end the process.
    this.pool.on('error', () => undefined);
    this.pool.on('connect', (client) => client.on('error', () => ledger.write(Kind.DatabaseLost)));
  }

  /** Commits unless `work` throws. Where it rejects after `work` has resolved, the commit is in doubt. */
  async run<T>(work: (tx: pg.PoolClient) => Promise<T>): Promise<T> {
    const tx = await this.pool.connect();
    let isBroken = false;
    try {
      await tx.query('BEGIN');
      const result = await work(tx);
      await tx.query('COMMIT');
      return result;
    } catch (error) {
      await tx.query('ROLLBACK').catch(() => (isBroken = true));
      throw error;
    } finally {
      tx.release(isBroken);
    }
  }
}
