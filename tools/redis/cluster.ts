import { onFreePort } from '../ports.js';
import { type RedisServer, startRedis } from './index.js';
import {
  type Ask,
  asker,
  askLiving,
  discard,
  passwordArgs,
  QUICK_REPLICATION,
  replicaOf,
  settle,
} from './nodes.js';

const MASTERS = 3;
const SLOTS = 16_384;
const QUICK_NODE_TIMEOUT = 1_500;

type SlotRange = [from: number, to: number, master: [host: string, port: number]];

export interface StartClusterOptions {
  /** Milliseconds of silence after which a master is replaced. Default: 1,500. */
  nodeTimeout?: number;
  password?: string;
  /** Default: `true`. */
  aof?: boolean;
  /** Whether each master has a replica. Default: `true`. */
  hasReplicas?: boolean;
}

/** Starts three masters on loopback, each with a replica, and resolves once all of them agree. */
export async function startCluster(options: StartClusterOptions = {}): Promise<RedisCluster> {
  const { nodeTimeout = QUICK_NODE_TIMEOUT, password, aof = true, hasReplicas = true } = options;
  const ask = asker(password);
  const busPorts = new Map<RedisServer, number>();
  try {
    while (busPorts.size < (hasReplicas ? 2 : 1) * MASTERS) {
      const args = [
        ['--cluster-enabled', 'yes'],
        ['--cluster-node-timeout', String(nodeTimeout)],
        ['--cluster-replica-validity-factor', '0'],
        ['--cluster-allow-replica-migration', 'no'],
        QUICK_REPLICATION,
        passwordArgs(password),
      ].flat();
      const [busPort, node] = await onFreePort((port) =>
        startRedis({ aof, args: [...args, '--cluster-port', String(port)] }),
      );
      busPorts.set(node, busPort);
    }
    // News of a replica can take half the node timeout to spread, so it is short at first.
    await setNodeTimeout(ask, busPorts.keys(), QUICK_NODE_TIMEOUT);
    await form(ask, busPorts);
    const cluster = new RedisCluster([...busPorts.keys()], ask, password);
    await (hasReplicas ? cluster.healthy() : cluster.masters());
    await agreeOnShards(ask, cluster.nodes);
    await setNodeTimeout(ask, cluster.nodes, nodeTimeout);
    return cluster;
  } catch (error) {
    await discard([...busPorts.keys()]);
    throw error;
  }
}

async function setNodeTimeout(ask: Ask, nodes: Iterable<RedisServer>, ms: number): Promise<void> {
  for (const node of nodes) await ask(node, 'config', 'set', 'cluster-node-timeout', ms);
}

/**
 * A replica's shard id spreads later than its role. Valkey 8.0 can't restart from a `nodes.conf`
 * that it saved in between: https://github.com/valkey-io/valkey/issues/774
 */
async function agreeOnShards(ask: Ask, nodes: readonly RedisServer[]): Promise<void> {
  await settle('every node to know the shards', async () => {
    const views = await askLiving<unknown[]>(ask, nodes, 'cluster', 'shards');
    return views.size === nodes.length && [...views.values()].every((it) => it.length === MASTERS);
  });
}

async function form(ask: Ask, busPorts: ReadonlyMap<RedisServer, number>): Promise<void> {
  const nodes = [...busPorts.keys()];
  const firstSlot = (index: number): number => Math.round((index * SLOTS) / MASTERS);
  for (const [index, node] of nodes.entries()) {
    await ask(node, 'cluster', 'set-config-epoch', index + 1);
    if (index >= MASTERS) continue;
    await ask(node, 'cluster', 'addslotsrange', firstSlot(index), firstSlot(index + 1) - 1);
  }
  // Introducing every pair is quicker than gossip.
  for (const [index, node] of nodes.entries()) {
    for (const other of nodes.slice(index + 1)) {
      await ask(node, 'cluster', 'meet', other.host, other.port, busPorts.get(other)!);
    }
  }
  for (const [index, replica] of nodes.slice(MASTERS).entries()) {
    const id = await ask(nodes[index]!, 'cluster', 'myid');
    await settle('the nodes to meet', () => ask(replica, 'cluster', 'replicate', id));
  }
}

/** A running Cluster. Kill and restart its `nodes` as any other server. */
export class RedisCluster {
  /** The module's `connection`, as plain data. */
  readonly connection: {
    cluster: { host: string; port: number }[];
    options: { redisOptions: { password?: string } };
  };

  constructor(
    readonly nodes: readonly RedisServer[],
    readonly ask: Ask,
    private readonly password: string | undefined,
  ) {
    this.connection = {
      cluster: nodes.map(({ host, port }) => ({ host, port })),
      options: { redisOptions: password ? { password } : {} },
    };
  }

  /** The masters, once the living nodes agree on them. It waits out a failover. */
  async masters(): Promise<RedisServer[]> {
    return [...new Set((await this.agreedSlots()).map(({ master }) => master))];
  }

  async masterOf(key: string): Promise<RedisServer> {
    const ranges = await this.agreedSlots();
    const slot = await this.slotOf(key, ranges[0]!.master);
    return ranges.find(({ from, to }) => from <= slot && slot <= to)!.master;
  }

  replicaOf(master: RedisServer): Promise<RedisServer> {
    return replicaOf(this.ask, this.nodes, master);
  }

  /** Waits until every master has a replica that could take over. */
  async healthy(): Promise<void> {
    for (const master of await this.masters()) {
      await this.replicaOf(master);
      const id = await this.ask(master, 'cluster', 'myid');
      await settle('every node to know the replicas', async () => {
        const views = await askLiving(this.ask, this.nodes, 'cluster', 'nodes');
        return [...views.values()].every((view) => view.includes(`slave ${id}`));
      });
    }
  }

  /** Has a living master hand over to its replica, and resolves to the new master. */
  async failover(master: RedisServer): Promise<RedisServer> {
    const replica = await this.replicaOf(master);
    await this.ask(replica, 'cluster', 'failover');
    await settle('the failover', async () => (await this.masters()).includes(replica));
    return replica;
  }

  /**
   * Moves a key's slot to another master, and resolves to that master. `midway` runs once
   * `movedFirst` of the slot's keys have moved.
   */
  async migrateSlot(
    key: string,
    midway?: () => Promise<unknown>,
    movedFirst: number = 1,
  ): Promise<RedisServer> {
    const { ask } = this;
    const source = await this.masterOf(key);
    const others = (await this.masters()).filter((master) => master !== source);
    const target = others[0]!;
    const slot = await this.slotOf(key, source);
    const targetId = await ask(target, 'cluster', 'myid');
    const moveKeys = async (count: number): Promise<boolean> => {
      const keys = await ask<string[]>(source, 'cluster', 'getkeysinslot', slot, count);
      if (keys.length === 0) return false;
      const auth = this.password ? ['auth', this.password] : [];
      await ask(source, 'migrate', target.host, target.port, '', 0, 5000, ...auth, 'keys', ...keys);
      return true;
    };

    await ask(
      target,
      'cluster',
      'setslot',
      slot,
      'importing',
      await ask(source, 'cluster', 'myid'),
    );
    await ask(source, 'cluster', 'setslot', slot, 'migrating', targetId);
    await moveKeys(movedFirst);
    await midway?.();
    while (await moveKeys(1000));
    for (const master of [target, source, ...others.slice(1)]) {
      await ask(master, 'cluster', 'setslot', slot, 'node', targetId);
    }
    return target;
  }

  /** Moves a key's slot to another master in one step, as Redis 8.4 and Valkey 9 can. */
  async migrateSlotAtomically(key: string): Promise<void> {
    const { ask } = this;
    const source = await this.masterOf(key);
    const target = (await this.masters()).find((master) => master !== source)!;
    const slot = await this.slotOf(key, source);
    if ((await ask(source, 'info', 'server')).includes('valkey_version:')) {
      const id = await ask(target, 'cluster', 'myid');
      await ask(source, 'cluster', 'migrateslots', 'slotsrange', slot, slot, 'node', id);
    } else {
      await ask(target, 'cluster', 'migration', 'import', slot, slot);
    }
    await settle('the slot to move', async () => (await this.masterOf(key)) === target);
  }

  stop(): Promise<void> {
    return discard(this.nodes);
  }

  private slotOf(key: string, node: RedisServer): Promise<number> {
    return this.ask<number>(node, 'cluster', 'keyslot', key);
  }

  private agreedSlots(): Promise<{ from: number; to: number; master: RedisServer }[]> {
    return settle('the nodes to agree on living masters', async () => {
      const states = await askLiving(this.ask, this.nodes, 'cluster', 'info');
      if (![...states.values()].every((info) => info.includes('cluster_state:ok'))) return false;
      const living = [...states.keys()];
      const views = await askLiving<SlotRange[]>(this.ask, living, 'cluster', 'slots');
      const maps = [...views.values()].map((ranges) =>
        ranges.map(([from, to, [, port]]) => [from, to, port] as const),
      );
      if (new Set(maps.map(String)).size !== 1) return false;
      const ranges = maps[0]!.flatMap(([from, to, port]) =>
        living.filter((node) => node.port === port).map((master) => ({ from, to, master })),
      );
      return ranges.length === maps[0]!.length && ranges;
    });
  }
}
