import { Cluster, Redis } from 'ioredis';
import type { RedisMessagingOptions } from 'nestjs-redis-messaging';
import { pubsubRoutingKey } from '../../libs/redis-messaging/src/wire/keys.js';
import { startCluster } from '../../tools/redis/cluster.js';
import { startRedis } from '../../tools/redis/index.js';
import { startSentinel } from '../../tools/redis/sentinel.js';

/** Running servers, as an app and an outside program reach them. */
export interface Topology {
  /** Plain data, so that it can be handed to a worker process. */
  connection: RedisMessagingOptions['connection'];
  /** On a Cluster, it takes only the commands that name a key, and `PUBLISH`. */
  client: Redis;
  stop(): Promise<void>;
}

/** Long, so that a busy machine causes no failover that a test didn't ask for. */
const WAIT_TIMEOUT_MS = 30_000;

const TOPOLOGIES: Record<string, () => Promise<Topology>> = {
  async single() {
    const server = await startRedis({ aof: true });
    return topology(server.url, new Redis(server.url), server);
  },
  async sentinel() {
    const group = await startSentinel({ downAfter: WAIT_TIMEOUT_MS });
    return topology(group.connection, new Redis((await group.primary()).url), group);
  },
  async cluster() {
    const cluster = await startCluster({ nodeTimeout: WAIT_TIMEOUT_MS });
    const client = new Cluster(cluster.connection.cluster);
    await client.ping();
    // ioredis would pick any node for each message, and Redis keeps no order between nodes.
    const { port } = await cluster.masterOf(pubsubRoutingKey(''));
    const node = client.nodes('master').find(({ options }) => options.port === port)!;
    client.publish = node.publish.bind(node);
    return topology(cluster.connection, client as unknown as Redis, cluster);
  },
};

/** What `TEST_TOPOLOGY` names, by default a single server. */
export const TOPOLOGY: string = process.env.TEST_TOPOLOGY?.trim().toLowerCase() || 'single';

export function startTopology(): Promise<Topology> {
  const start = TOPOLOGIES[TOPOLOGY];
  if (start) return start();
  const known = Object.keys(TOPOLOGIES).join(', ');
  throw new Error(`TEST_TOPOLOGY is "${TOPOLOGY}". Use one of: ${known}.`);
}

function topology(
  connection: Topology['connection'],
  client: Redis,
  servers: Pick<Topology, 'stop'>,
): Topology {
  return {
    connection,
    client,
    async stop(): Promise<void> {
      await client.quit();
      await servers.stop();
    },
  };
}
