import type { RedisServer } from '../../tools/redis/index.js';
import { asker, QUICK_REPLICATION, replicaOf } from '../../tools/redis/nodes.js';
import type { FaultProxy } from './proxy.js';
import type { Scenario } from './scenario.js';

/** A primary and its replica behind one address, as a hosted Redis has them. */
export interface ReplicaPair {
  primary: RedisServer;
  replica: RedisServer;
  /** The address that apps use. */
  front: FaultProxy;
  /** Between the replica and its primary. */
  link: FaultProxy;
  /** Kills the primary, and promotes the replica with whatever it has by then. */
  failOver(): Promise<void>;
}

export async function replicaPair(t: Scenario): Promise<ReplicaPair> {
  const ask = asker();
  const primary = await t.server({ args: QUICK_REPLICATION });
  const replica = await t.server();
  const [front, link] = [await t.proxy(primary), await t.proxy(primary)];
  // A clean stop would wait for a replica that lags.
  t.defer(() => primary.kill());
  await ask(replica, 'replicaof', primary.host, link.port);
  await replicaOf(ask, [replica], primary);
  return {
    primary,
    replica,
    front,
    link,
    async failOver() {
      link.down();
      await primary.kill();
      await ask(replica, 'replicaof', 'no', 'one');
      front.redirect(replica.port);
    },
  };
}
