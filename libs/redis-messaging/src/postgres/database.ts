import { Socket } from 'node:net';
import pg from 'pg';
import { within } from '../async/timers.js';
import { WaitGroup } from '../async/wait-group.js';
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
/** How long Postgres has to close its end of a connection. */
const GOODBYE_TIMEOUT_MS = 100;
/**
 * At a stricter level, relays would fail on each other's writes, and their reads could fail the
 * app's own transactions. PgBouncer keeps no setting of a session, so each query has this in front.
 */
const ISOLATION = 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED;';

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
 * The module's own way to Postgres. Every call is one message, and so one transaction, so that it
 * works behind PgBouncer and a frozen process holds no lock.
 */
export class Database {
  readonly tables: Tables;
  private readonly pool: pg.Pool;
  private readonly ownsPool: boolean;
  private readonly queries = new WaitGroup();
  /** The clients that have a query of this module's in progress. */
  private readonly busy = new Set<pg.PoolClient>();
  /** The open sockets of the module's own pool. */
  private readonly sockets = new Set<Socket>();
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
      ? new pg.Pool({ ...POOL_DEFAULTS, stream: () => this.newSocket(), ...connection })
      : (connection as unknown as pg.Pool);
    // An idle client's error would end the process. The next query gets a new client.
    this.pool.on('error', ignore);
  }

  /** Resolves to the rows of the last statement. */
  async query(statement: Sql, timeout: number = QUERY_TIMEOUT_MS): Promise<Row[]> {
    try {
      const query = { text: ISOLATION + statement.textWithLiterals, query_timeout: timeout };
      return await this.queries.during(this.send(query));
    } catch (error) {
      throw new PostgresError(error);
    }
  }

  /** Gives the queries in progress `timeout` ms, and then drops their connections. */
  async finishQueries(timeout: number): Promise<void> {
    if (await within(timeout, this.queries.idle())) return;
    for (const client of this.busy) this.release(client, true);
  }

  close(): Promise<void> {
    return (this.closed ??= this.disconnect());
  }

  private async send(query: pg.QueryConfig): Promise<Row[]> {
    const client = await this.pool.connect();
    this.busy.add(client.on('error', ignore));
    try {
      const results = (await client.query(query)) as unknown as pg.QueryResult<Row>[];
      this.release(client, false);
      return results.at(-1)!.rows;
    } catch (error) {
      this.release(client, true);
      throw error;
    }
  }

  private release(client: pg.PoolClient, isBroken: boolean): void {
    if (!this.busy.delete(client)) return;
    client.release(isBroken);
    client.off('error', ignore);
  }

  private newSocket(): Socket {
    const socket = new Socket();
    this.sockets.add(socket);
    return socket.once('close', () => this.sockets.delete(socket));
  }

  /** pg waits for a server that has gone silent, so its sockets are destroyed here. */
  private async disconnect(): Promise<void> {
    await this.finishQueries(0);
    if (!this.ownsPool) return void this.pool.off('error', ignore);
    const closing = [...this.sockets].map(
      (socket) => new Promise((resolve) => socket.once('close', resolve)),
    );
    await within(GOODBYE_TIMEOUT_MS, Promise.all([this.pool.end(), ...closing]));
    for (const socket of this.sockets) socket.destroy();
  }
}

function ignore(): void {}
