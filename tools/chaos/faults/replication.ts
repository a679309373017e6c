import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import type { RedisServer } from '../../redis/index.js';
import { LEASE } from '../timings.js';
import { type Fault, serverFault } from './fault.js';

const REPLICATED = ['sentinel', 'cluster'];
/** How far the replica is behind when its primary dies. */
const LAG_MS = 300;

/** A paused replica applies nothing, and drops what it has buffered when its link is cut. */
async function killAheadOf(replica: Redis, primary: RedisServer): Promise<void> {
  await replica.call('client', 'pause', 10 * LAG_MS, 'write');
  await sleep(LAG_MS);
  await primary.kill();
  await replica.call('client', 'kill', 'type', 'master');
  await replica.call('client', 'unpause');
}

export const REPLICATION_FAULTS: readonly Fault[] = [
  {
    ...serverFault('primary-killed', async ({ server, key }, { topology }) => {
      const replica = topology.clientOf(await topology.replicaOf!(server));
      await topology.failovers.during(() => killAheadOf(replica, server));
      const successor = await topology.primaryOf(key);
      await server.restart();
      await topology.healthy!();
      return successor !== server;
    }),
    topologies: REPLICATED,
  },
  {
    ...serverFault('planned-failover', async ({ server, key }, { topology }) => {
      await topology.handOver!(server);
      await topology.healthy!();
      return (await topology.primaryOf(key)) !== server;
    }),
    topologies: REPLICATED,
  },
  {
    ...serverFault('slot-migration', async ({ server, key }, stage) => {
      const { topology, random } = stage;
      await topology.migrate!(key, () => sleep(random.between(0, LEASE / 2)));
      return (await topology.primaryOf(key)) !== server;
    }),
    topologies: ['cluster'],
  },
];
