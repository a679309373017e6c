import { execFileSync } from 'node:child_process';
import type { RedisCluster } from '../../tools/redis/cluster.js';
import { redisBinary, type RedisServer } from '../../tools/redis/index.js';
import { until } from './until.js';

/** Whether the tests' server is Redis 8.4, Valkey 9 or later. */
export async function hasAtomicMigration(): Promise<boolean> {
  const { path, env } = await redisBinary();
  const banner = execFileSync(path, ['--version'], { env: { ...process.env, ...env } }).toString();
  const [major, minor] = /v=(\d+)\.(\d+)/.exec(banner)!.slice(1).map(Number);
  return major! >= 9 || (!banner.startsWith('Valkey') && major === 8 && minor! >= 4);
}

/** Waits until a node has turned a command away because its slot is migrating. */
export function untilTurnedAway(cluster: RedisCluster, node: RedisServer): Promise<unknown> {
  return until(async () =>
    /errorstat_(ASK|TRYAGAIN)/.test(await cluster.ask(node, 'info', 'errorstats')),
  );
}
