import { outboxTokensKey } from '../../libs/redis-messaging/src/wire/keys.js';
import type { Topology } from './topologies/topology.js';
import { WORKLOADS } from './workloads/index.js';

/** The workers' traffic goes through this process, so a long pause here would cut them off. */
const PAGE_SIZE = 1000;

/** A group that has made a step key keeps its salt for as long as it exists. */
const SALTS = /\}:salts:[^:]+$/;

/** Describes each key that has no expiry, and that no workload expects to stay. */
export async function leakedKeys(topology: Topology): Promise<string[]> {
  const lasting = new Set(WORKLOADS.flatMap(({ lastingKeys }) => lastingKeys));
  lasting.add(outboxTokensKey(''));
  for (const workload of WORKLOADS) {
    for (const key of (await workload.keptKeys?.(topology)) ?? []) lasting.add(key);
  }
  const found: string[] = [];
  for (const server of await topology.primaries()) {
    const client = topology.clientOf(server);
    for await (const page of client.scanStream({ count: PAGE_SIZE })) {
      const keys = (page as string[]).filter((key) => !lasting.has(key) && !SALTS.test(key));
      const lives = await Promise.all(keys.map((key) => client.pttl(key)));
      found.push(...keys.filter((_, index) => lives[index] === -1).map((key) => `the key ${key}`));
    }
  }
  return found;
}
