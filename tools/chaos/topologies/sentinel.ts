import type { ConnectionOptions } from '../../../libs/redis-messaging/src/options/connection-options.js';
import type { RedisServer } from '../../redis/index.js';
import { type SentinelGroup, startSentinel } from '../../redis/sentinel.js';
import { SOCKET_TIMEOUT } from '../timings.js';
import { type NatMap, Topology } from './topology.js';

/** A primary, a replica and three Sentinels. The apps reach the Sentinels with no proxy. */
export class SentinelTopology extends Topology {
  private constructor(private readonly group: SentinelGroup) {
    super(group.nodes);
  }

  static async start(): Promise<Topology> {
    return new SentinelTopology(await startSentinel({ aof: false }));
  }

  async primaries(): Promise<RedisServer[]> {
    return [await this.group.primary()];
  }

  primaryOf(): Promise<RedisServer> {
    return this.group.primary();
  }

  override healthy(): Promise<void> {
    return this.group.healthy();
  }

  override replicaOf(): Promise<RedisServer> {
    return this.group.replica();
  }

  /** Sentinel doesn't pause the old primary, and all that it does after the promotion is undone. */
  override async handOver(): Promise<void> {
    await this.failovers.during(() => this.group.failover());
  }

  protected connectionThrough(natMap: NatMap): ConnectionOptions {
    return { ...this.group.connection, natMap, socketTimeout: SOCKET_TIMEOUT };
  }

  protected stopServers(): Promise<void> {
    return this.group.stop();
  }
}
