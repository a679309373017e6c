import pg from 'pg';
import { FaultProxy } from '../../test/support/proxy.js';
import { type PostgresServer, startPostgres } from '../postgres/index.js';
import { WAIT_TIMEOUT_MS } from './timings.js';
import type { Route } from './topologies/topology.js';

/** The Postgres under test, which is one server whatever the topology of Redis. */
export class Database {
  private readonly pool: pg.Pool;
  private readonly proxies = new Map<Route, FaultProxy>();

  private constructor(readonly server: PostgresServer) {
    this.pool = new pg.Pool({ connectionString: server.url, query_timeout: WAIT_TIMEOUT_MS });
    // Its idle connections end with the kills that the suite makes.
    this.pool.on('error', () => undefined);
  }

  static async start(): Promise<Database> {
    return new Database(await startPostgres({ detached: true }));
  }

  /** Goes through no proxy. */
  async query<Row extends object>(text: string): Promise<Row[]> {
    return (await this.pool.query<Row>(text)).rows;
  }

  /** Gives the processes of a route their own proxy, so that a fault can hit them alone. */
  async extend(route: Route): Promise<void> {
    this.proxies.set(route, await FaultProxy.start(this.server.port));
  }

  proxyOf(route: Route): FaultProxy {
    return this.proxies.get(route)!;
  }

  urlOf(route: Route): string {
    const url = new URL(this.server.url);
    url.port = String(this.proxyOf(route).port);
    return url.href;
  }

  async stop(): Promise<void> {
    await this.pool.end();
    await Promise.all([...this.proxies.values()].map((proxy) => proxy.stop()));
    await this.server.stop();
  }
}
