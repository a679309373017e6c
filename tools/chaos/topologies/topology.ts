import { Redis } from 'ioredis';
import type { ConnectionOptions } from '../../../libs/redis-messaging/src/options/connection-options.js';
import { FaultProxy } from '../../../test/support/proxy.js';
import type { RedisServer } from '../../redis/index.js';
import { WAIT_TIMEOUT_MS } from '../timings.js';
import { Failovers } from './failovers.js';

/** One process's own way to Redis, so that a network fault can hit it alone. */
export interface Route {
  /** It must survive JSON. */
  readonly connection: ConnectionOptions;
  readonly proxies: readonly FaultProxy[];
}

/** For each node's own `host:port`, the proxy in front of it. */
export type NatMap = Record<string, { host: string; port: number }>;

/** The servers under test. */
export abstract class Topology {
  readonly failovers = new Failovers();
  private readonly clients = new Map<RedisServer, Redis>();
  private readonly proxies: FaultProxy[] = [];

  constructor(private readonly nodes: readonly RedisServer[]) {}

  abstract primaries(): Promise<readonly RedisServer[]>;
  /** The primary that has this key now. It waits out a failover. */
  abstract primaryOf(key: string): Promise<RedisServer>;
  /** Resolves once every primary has a replica that could take over. */
  healthy?(): Promise<void>;
  replicaOf?(primary: RedisServer): Promise<RedisServer>;
  /** Has a living primary give way to its replica. */
  handOver?(primary: RedisServer): Promise<void>;
  /** Moves a key's slot to another primary. `midway` runs while its keys are split. */
  migrate?(key: string, midway: () => Promise<void>): Promise<unknown>;
  protected abstract connectionThrough(natMap: NatMap): ConnectionOptions;
  protected abstract stopServers(): Promise<void>;

  /** A client that no proxy disturbs. */
  clientOf(server: RedisServer): Redis {
    if (!this.clients.has(server)) this.clients.set(server, connect(server));
    return this.clients.get(server)!;
  }

  async clientFor(key: string): Promise<Redis> {
    return this.clientOf(await this.primaryOf(key));
  }

  async openRoute(): Promise<Route> {
    const natMap: NatMap = {};
    const proxies: FaultProxy[] = [];
    for (const { host, port } of this.nodes) {
      const proxy = await FaultProxy.start(port);
      proxies.push(proxy);
      natMap[`${host}:${port}`] = { host, port: proxy.port };
    }
    this.proxies.push(...proxies);
    return { connection: this.connectionThrough(natMap), proxies };
  }

  async stop(): Promise<void> {
    for (const client of this.clients.values()) client.disconnect();
    await Promise.all(this.proxies.map((proxy) => proxy.stop()));
    await this.stopServers();
  }
}

function connect({ url }: RedisServer): Redis {
  const client = new Redis(url, {
    retryStrategy: () => 50,
    maxRetriesPerRequest: null,
    commandTimeout: WAIT_TIMEOUT_MS,
    // By default it sleeps for Redis's estimate of its loading time, and would miss what happens.
    maxLoadingRetryTime: 50,
  });
  // It waits out the kills that the suite makes.
  client.on('error', () => undefined);
  return client;
}
