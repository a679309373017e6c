import { performance } from 'node:perf_hooks';
import { Command } from 'ioredis';
import { detached } from '../async/context.js';
import { sleep } from '../async/timers.js';
import type { ClusterSettings, NodeAddress, NodeOptions } from '../options/connection-settings.js';
import { ASKING_TIMEOUT } from './client-options.js';
import { CredentialsError, withCredentials } from './credentials.js';
import { Link } from './link.js';

type SlotRange = [from: number, to: number, ...nodes: [host: string | null, port: number][]];

const LEAST_PAUSE = 100;

/** Which master of a Cluster serves which keys. Every connection to it is our own, so none resends. */
export class SlotMap {
  private ranges: { from: number; to: number; master: NodeAddress }[] = [];
  private nodes: NodeAddress[] = [];
  private refreshing: Promise<void> | undefined;
  private refreshedAt = -Infinity;
  private asking: Link | undefined;
  private readonly closing = new AbortController();

  constructor(
    private readonly cluster: ClusterSettings,
    private readonly options: NodeOptions,
  ) {}

  get isEmpty(): boolean {
    return this.ranges.length === 0;
  }

  /** A seed stands in until the Cluster has answered. It redirects what it can't serve. */
  masterOf(key: string): NodeAddress {
    const slot = slotOf(key);
    const range = this.ranges.find(({ from, to }) => from <= slot && slot <= to);
    return range?.master ?? this.cluster.seeds[0]!;
  }

  /** One for each range of slots, so a master may come more than once. */
  get masters(): readonly NodeAddress[] {
    return this.ranges.length > 0 ? this.ranges.map(({ master }) => master) : this.cluster.seeds;
  }

  isMaster({ host, port }: NodeAddress): boolean {
    return this.masters.some((master) => master.host === host && master.port === port);
  }

  /** Asks the Cluster again. Callers share one asking, and it never fails: the old map stays. */
  refresh(): Promise<void> {
    return (this.refreshing ??= detached(() => this.askAround()).finally(() => {
      this.refreshing = undefined;
      this.refreshedAt = performance.now();
    }));
  }

  async close(): Promise<void> {
    this.closing.abort();
    await Promise.all([this.asking?.close(), this.refreshing]);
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
      if (signal.aborted) return;
      try {
        const ranges = await this.ask(node);
        if (ranges.length > 0) return this.adopt(ranges, node);
      } catch (error) {
        // The next node would need the same credentials.
        if (error instanceof CredentialsError) return;
      }
    }
  }

  private async ask(node: NodeAddress): Promise<SlotRange[]> {
    const { signal } = this.closing;
    const options = await withCredentials({ ...this.options, ...node }, signal);
    if (signal.aborted) return [];
    const limits = { connectTimeout: ASKING_TIMEOUT, socketTimeout: ASKING_TIMEOUT };
    const link = (this.asking = new Link({ ...options, ...limits }));
    try {
      if (!(await link.open(signal))) return [];
      return (await link.client.call('cluster', 'slots')) as SlotRange[];
    } finally {
      this.asking = undefined;
      void link.close();
    }
  }

  private adopt(ranges: SlotRange[], asked: NodeAddress): void {
    const nodes = new Map<string, NodeAddress>();
    this.ranges = ranges.map(([from, to, ...replicaSet]) => {
      const [master] = replicaSet.map(([announced, port]) => {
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

export function slotOf(key: string): number {
  return new Command('type', [key]).getSlot() ?? 0;
}
