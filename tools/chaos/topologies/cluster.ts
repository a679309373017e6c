import type { ConnectionOptions } from '../../../libs/redis-messaging/src/options/connection-options.js';
import { type RedisCluster, startCluster } from '../../redis/cluster.js';
import type { RedisServer } from '../../redis/index.js';
import { settle } from '../../redis/nodes.js';
import { SOCKET_TIMEOUT } from '../timings.js';
import { type NatMap, Topology } from './topology.js';

/** Three masters, each with a replica. With no AOF, only a replica can save a write. */
export class ClusterTopology extends Topology {
  private readonly owners = new Map<string, RedisServer>();

  private constructor(private readonly cluster: RedisCluster) {
    super(cluster.nodes);
  }

  static async start(): Promise<Topology> {
    return new ClusterTopology(await startCluster({ aof: false }));
  }

  primaries(): Promise<RedisServer[]> {
    return this.cluster.masters();
  }

  /** Tries the last owner first, since asking every node is too dear to repeat. */
  async primaryOf(key: string): Promise<RedisServer> {
    const known = this.owners.get(key);
    if (known && (await this.serves(known, key))) return known;
    // A node may be killed while it is asked.
    const owner = await settle(`the master of ${key}`, () => this.cluster.masterOf(key));
    this.owners.set(key, owner);
    return owner;
  }

  override healthy(): Promise<void> {
    return this.cluster.healthy();
  }

  override replicaOf(primary: RedisServer): Promise<RedisServer> {
    return this.cluster.replicaOf(primary);
  }

  override async handOver(primary: RedisServer): Promise<void> {
    await this.cluster.failover(primary);
  }

  override migrate(key: string, midway: () => Promise<void>): Promise<unknown> {
    return this.cluster.migrateSlot(key, midway);
  }

  protected connectionThrough(natMap: NatMap): ConnectionOptions {
    const redisOptions = { socketTimeout: SOCKET_TIMEOUT };
    return { cluster: Object.values(natMap), options: { natMap, redisOptions } };
  }

  protected stopServers(): Promise<void> {
    return this.cluster.stop();
  }

  private async serves(node: RedisServer, key: string): Promise<boolean> {
    const client = this.clientOf(node);
    if (client.status !== 'ready') return false;
    return (await client.type(key).catch(() => undefined)) !== undefined;
  }
}
