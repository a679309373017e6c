import { performance } from 'node:perf_hooks';
import { Command, Redis, type RedisOptions } from 'ioredis';
import { sleep } from '../async/timers.js';
import type { ClusterSettings, NodeAddress } from '../options/connection-options.js';
import { ASKING_TIMEOUT, singleUse } from './client-options.js';

type SlotRange = [from: number, to: number, ...nodes: [host: string | null, port: number][]];

const LEAST_PAUSE = 100;

/** Which master of a Cluster serves which keys. Every connection to it is our own, so none resends. */
export class SlotMap {
  private ranges: { from: number; to: number; master: NodeAddress }[] = [];
  private nodes: NodeAddress[] = [];
  private refreshing: Promise<void> | undefined;
  private refreshedAt: number = -Infinity;
  private asking: Redis | undefined;
  private readonly closing: AbortController = new AbortController();

  constructor(
    private readonly cluster: ClusterSettings,
    private readonly options: RedisOptions,
  ) {}

  get isEmpty(): boolean {
    return this.ranges.length === 0;
  }

  /** A seed stands in until the Cluster has answered. It redirects what it can't serve. */
  masterOf(key: string): NodeAddress {
    const slot = new Command('type', [key]).getSlot() ?? 0;
    const range = this.ranges.find(({ from, to }): boolean => from <= slot && slot <= to);
    return range?.master ?? this.cluster.seeds[0]!;
  }

  /** One for each range of slots, so a master may come more than once. */
  get masters(): readonly NodeAddress[] {
    return this.ranges.length > 0
      ? this.ranges.map(({ master }): NodeAddress => master)
      : this.cluster.seeds;
  }

  isMaster({ host, port }: NodeAddress): boolean {
    return this.masters.some((master): boolean => master.host === host && master.port === port);
  }

  /** Asks the Cluster again. Callers share one asking, and it never fails: the old map stays. */
  refresh(): Promise<void> {
    return (this.refreshing ??= this.askAround().finally((): void => {
      this.refreshing = undefined;
      this.refreshedAt = performance.now();
    }));
  }

  async close(): Promise<void> {
    this.closing.abort();
    this.hangUp();
    await this.refreshing;
  }

  private async askAround(): Promise<void> {
    const { signal } = this.closing;
    await sleep(this.refreshedAt + LEAST_PAUSE - performance.now(), signal);
    // Any one node may be dead or behind the times, so each asking starts somewhere else.
    const start = Math.floor(Math.random() * this.nodes.length);
    for (const node of [
      ...this.nodes.slice(start),
      ...this.nodes.slice(0, start),
      ...this.cluster.seeds,
    ]) {
      const ranges = signal.aborted ? [] : await this.ask(node);
      if (ranges.length > 0) return this.adopt(ranges, node);
    }
  }

  private async ask(node: NodeAddress): Promise<SlotRange[]> {
    const limits = { connectTimeout: ASKING_TIMEOUT, socketTimeout: ASKING_TIMEOUT };
    const client = (this.asking = new Redis(
      singleUse({ ...this.options, ...node, ...limits }) as object,
    ));
    client.on('error', (): void => undefined);
    try {
      await client.connect();
      return (await client.call('cluster', 'slots')) as SlotRange[];
    } catch {
      return [];
    } finally {
      this.hangUp();
    }
  }

  private hangUp(): void {
    if (this.asking?.status !== 'end') this.asking?.disconnect();
    this.asking = undefined;
  }

  private adopt(ranges: SlotRange[], asked: NodeAddress): void {
    const nodes = new Map<string, NodeAddress>();
    this.ranges = ranges.map(([from, to, ...replicaSet]): (typeof this.ranges)[number] => {
      const [master] = replicaSet.map(([announced, port]): NodeAddress => {
        const host = announced || asked.host;
        const node = this.cluster.translate(`${host}:${port}`) ?? { host, port };
        nodes.set(`${host}:${port}`, node);
        return node;
      });
      return { from, to, master: master! };
    });
    this.nodes = [...nodes.values()];
  }
}
