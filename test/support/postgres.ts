import { afterAll, beforeAll } from '@jest/globals';
import type { Provider } from '@nestjs/common';
import type { RedisMessagingOptions } from 'nestjs-redis-messaging';
import {
  Inbox,
  Outbox,
  RedisMessagingPostgresModule,
  type RedisMessagingPostgresOptions,
} from 'nestjs-redis-messaging/postgres';
import pg from 'pg';
import { type PostgresServer, startPostgres } from '../../tools/postgres/index.js';
import type { App } from './app.js';
import type { Scenario } from './scenario.js';
import { until } from './until.js';

export type PostgresApp = App & { outbox: Outbox; inbox: Inbox };

/** One test's view of a Postgres server, with a schema of its own. */
export class TestDatabase {
  readonly schema: string;
  readonly pool: pg.Pool;

  constructor(
    private readonly t: Scenario,
    readonly server: PostgresServer,
  ) {
    this.schema = t.id;
    this.pool = new pg.Pool({ connectionString: server.url, idleTimeoutMillis: 0 }).on(
      'error',
      () => undefined,
    );
    t.defer(() => this.pool.end());
  }

  module(options: Partial<RedisMessagingPostgresOptions> = {}) {
    const { server, schema } = this;
    return RedisMessagingPostgresModule.forRoot({ connection: server.url, schema, ...options });
  }

  async boot(
    providers: Provider[] = [],
    options: Partial<RedisMessagingPostgresOptions> = {},
    redis: Partial<RedisMessagingOptions> = {},
  ): Promise<PostgresApp> {
    const imports = [this.t.module(redis), this.module(options)];
    const app = await this.t.bootModule({ imports, providers });
    return Object.assign(app, { outbox: app.nest.get(Outbox), inbox: app.nest.get(Inbox) });
  }

  /** A transaction that the test ends itself. */
  async begin(): Promise<pg.Client> {
    const client = new pg.Client(this.server.url).on('error', () => undefined);
    this.t.defer(() => client.end());
    await client.connect();
    await client.query('BEGIN');
    return client;
  }

  async transaction<T>(work: (tx: pg.PoolClient) => Promise<T>): Promise<T> {
    const tx = await this.pool.connect();
    try {
      await tx.query('BEGIN');
      const result = await work(tx);
      await tx.query('COMMIT');
      return result;
    } catch (error) {
      await tx.query('ROLLBACK');
      throw error;
    } finally {
      tx.release();
    }
  }

  async count(table: string): Promise<number> {
    const { rows } = await this.pool.query(`SELECT count(*)::int FROM ${this.schema}.${table}`);
    return rows[0].count;
  }

  /** Waits until the outbox is empty and no batch is open. */
  async relayed(): Promise<void> {
    await until(
      async () =>
        (await this.count('outbox')) +
          (await this.count('outbox_relay WHERE sender IS NOT NULL')) ===
        0,
    );
  }
}

/** Starts one Postgres for this file. Call it before `scenarios()`. */
export function sharedPostgres(): (t: Scenario) => TestDatabase {
  let server: PostgresServer;
  beforeAll(async () => void (server = await startPostgres()), 120_000);
  afterAll(() => server.stop());
  return (t) => new TestDatabase(t, server);
}

/** A Postgres for one test alone, to restart or to configure. */
export async function ownPostgres(
  t: Scenario,
  options?: Parameters<typeof startPostgres>[0],
): Promise<TestDatabase> {
  const server = await startPostgres(options);
  t.defer(() => server.stop());
  return new TestDatabase(t, server);
}

/** The payloads in a stream, oldest first, as another program reads them. */
export async function payloadsIn(t: Pick<Scenario, 'redis'>, stream: string): Promise<unknown[]> {
  const entries = await t.redis.xrange(stream, '-', '+');
  return entries.map(([, fields]) => JSON.parse(fields[1]!));
}
