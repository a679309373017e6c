import pg from 'pg';
import { RedisMessagingError } from '../errors.js';
import { redact } from '../wire/redact.js';
import { isPool, type PostgresSettings } from './options.js';
import type { Row, Sql } from './sql.js';
import { type Tables, tablesIn } from './tables.js';

const POOL_DEFAULTS: pg.PoolConfig = {
  max: 3,
  connectionTimeoutMillis: 5000,
  keepAlive: true,
  // Nest runs no shutdown hook after a failed boot.
  allowExitOnIdle: true,
  fallback_application_name: 'nestjs-redis-messaging',
};
/** A connection that has died in silence is replaced after this long. */
const QUERY_TIMEOUT_MS = 15_000;

/** A query of the module's own that failed. It keeps pg's message and code, and nothing else. */
export class PostgresError extends RedisMessagingError {
  override readonly name: string = 'PostgresError';
  /** An SQLSTATE, or a socket's error code. */
  readonly state: string | undefined;

  constructor(error: unknown) {
    const { message, code } = error as { message?: string; code?: string };
    super('POSTGRES_FAILED', `Postgres: ${redact(message || (code ?? 'an unknown error'))}`);
    this.state = code;
  }
}

/**
 * The module's own way to Postgres. Every call is one statement, so that it works behind PgBouncer
 * and a frozen process holds no lock.
 */
export class Database {
  readonly tables: Tables;
  private readonly pool: pg.Pool;
  private readonly ownsPool: boolean;
  private closed: Promise<void> | undefined;

  /** @param prefix The app's Redis prefix, which marks its rows. */
  constructor(
    readonly settings: PostgresSettings,
    readonly prefix: string,
  ) {
    const { connection, schema } = settings;
    this.tables = tablesIn(schema);
    this.ownsPool = !isPool(connection);
    this.pool = this.ownsPool
      ? new pg.Pool({ ...POOL_DEFAULTS, ...connection })
      : (connection as unknown as pg.Pool);
    // An idle client's error would end the process. The next query gets a new client.
    this.pool.on('error', ignore);
  }

  async query(statement: Sql, timeout: number = QUERY_TIMEOUT_MS): Promise<Row[]> {
    const query = { text: statement.text, values: [...statement.values], query_timeout: timeout };
    try {
      return (await this.pool.query<Row>(query)).rows;
    } catch (error) {
      throw new PostgresError(error);
    }
  }

  close(): Promise<void> {
    if (this.ownsPool) return (this.closed ??= this.pool.end());
    this.pool.off('error', ignore);
    return Promise.resolve();
  }
}

function ignore(): void {}
