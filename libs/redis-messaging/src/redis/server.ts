import { Deferred } from '../async/deferred.js';
import type { Eventually } from '../async/eventually.js';
import { within } from '../async/timers.js';
import type { Report } from '../events.js';
import type { ConnectionSettings, NodeAddress } from '../options/connection-settings.js';
import { CallError } from './call-error.js';
import { addressOf } from './client-options.js';
import { Connection, type ConnectionOwner } from './connection.js';
import type { EvictionGuard } from './eviction-guard.js';
import type { MessageListener } from './pipeline.js';
import { ReplicaSets } from './replica-sets.js';
import { type KeepWaiting, ReplicaWait } from './replica-wait.js';
import type { Argument } from './resp.js';
import type { Script } from './script.js';
import { SlotMap, slotOf } from './slot-map.js';

/** Longer than Sentinel takes to tell its clients of a replica that it has promoted. */
const PROMOTION_GRACE_MS = 5000;
/** How long a write waits for a connection that is not open, before it fails as not sent. */
const OPENING_TIMEOUT_MS = 250;
/** How long `askMasters` waits for a master of a Cluster. */
const MASTER_TIMEOUT_MS = 2000;

/**
 * This process's connections to one Redis, be it a single server, a Sentinel group or a Cluster.
 * However many of them fail, an outage is one event.
 */
export class Server {
  readonly address: string;
  isClosed = false;
  /** Set before the first connection, unless the server may evict keys. */
  evictionGuard: EvictionGuard | undefined;
  private readonly slots: SlotMap | undefined;
  private readonly shared = new Map<string, Connection>();
  private readonly open = new Set<Connection>();
  private readonly down = new Set<Connection>();
  private readonly replicaSets: ReplicaSets;
  private readonly replicaWaits = new WeakMap<Connection, ReplicaWait>();
  private hasReplicas: boolean;

  constructor(
    readonly settings: ConnectionSettings,
    private readonly report: Report,
    /** The `replicas` option. Where it is unset, writes wait for the replicas that are online. */
    readonly replicas: number | undefined,
  ) {
    this.hasReplicas = Boolean(replicas);
    this.replicaSets = new ReplicaSets(
      PROMOTION_GRACE_MS,
      Boolean(settings.cluster ?? settings.options.sentinels),
      (reason) => {
        const message = `Writes to Redis at ${this.address} go on without waiting for a replica, since ${reason}. A failover now could lose them.`;
        report({ type: 'warning', message });
      },
    );
    this.address = addressOf(settings);
    this.slots = settings.cluster && new SlotMap(settings.cluster, settings.options);
  }

  get isCluster(): boolean {
    return this.slots !== undefined;
  }

  /** Finds the masters of a Cluster, or finds them again. */
  async discover(): Promise<void> {
    await this.slots?.refresh();
  }

  /** The connection for commands that don't block. On a Cluster it changes, so don't keep it. */
  connectionFor(key: string): Connection {
    return this.share('commands', this.slots?.masterOf(key));
  }

  /** The same, for users' writes. `WAIT` would hold up renewals, so it has a connection of its own. */
  writerFor(key: string): Connection {
    return this.share(this.hasReplicas ? 'writes' : 'commands', this.slots?.masterOf(key));
  }

  /** On a Cluster, one command can name only the keys of one slot. */
  slotOf(key: string): number | undefined {
    return this.slots && slotOf(key);
  }

  /** The command connection of each master, for questions about a whole server. */
  masters(): Connection[] {
    const nodes = this.slots?.masters ?? [undefined];
    return [...new Set(nodes.map((node) => this.share('commands', node)))];
  }

  /**
   * Asks each master one question. A Cluster's are asked on connections that close again, and one
   * that doesn't answer is passed over, since the app may have no key there.
   */
  async askMasters<Reply>(
    ask: (connection: Connection) => Promise<Reply>,
  ): Promise<Map<string, Reply>> {
    if (!this.slots) return new Map([[this.address, await ask(this.connectionFor(''))]]);
    if (this.slots.isEmpty) await this.discover();
    const replies = new Map<string, Reply>();
    const nodes = new Map(this.slots.masters.map((node) => [nameOf(node), node]));
    await Promise.all(
      [...nodes].map(([name, node]) =>
        this.visit(node, async (connection) => void replies.set(name, await ask(connection))),
      ),
    );
    if (replies.size > 0) return replies;
    throw new CallError('not-sent', 'No master of the Cluster answered.');
  }

  run<Reply>(script: Script, keys: readonly string[], args: readonly Argument[]): Promise<Reply> {
    return this.connectionFor(keys[0]!).run(script, keys, args);
  }

  /**
   * Runs a script, and resolves once the replicas have what it wrote. Redis 7.2 and later wait
   * for nothing after a script that wrote nothing, whatever it has read.
   */
  write<Reply>(
    script: Script,
    keys: readonly string[],
    args: readonly Argument[],
    keepWaiting: KeepWaiting = () => false,
  ): Promise<Reply> {
    const connection = this.writerFor(keys[0]!);
    const held = this.evictionGuard?.hold(script, connection);
    if (held) return held.then(() => this.write(script, keys, args, keepWaiting));
    return this.replicated(connection, connection.run<Reply>(script, keys, args), keepWaiting);
  }

  /** Resolves to the reply of a script that was sent just now, once the replicas have its writes. */
  replicated<Reply>(
    connection: Connection,
    written: Promise<Reply>,
    keepWaiting: KeepWaiting,
  ): Promise<Reply> {
    const { resends } = connection;
    const confirmed = this.confirm(connection, keepWaiting);
    if (!confirmed) return written;
    // The script's own error says more than that no replica confirmed it.
    confirmed.catch(() => undefined);
    return written.then(async (reply) => {
      await confirmed;
      // A script that was sent again ran after that wait.
      if (connection.resends !== resends) await this.confirm(connection, keepWaiting);
      return reply;
    });
  }

  /** `writerFor`, given a moment to open on its first use. */
  openWriterFor(key: string): Eventually<Connection> {
    const connection = this.writerFor(key);
    if (connection.isReady) return connection;
    return within(OPENING_TIMEOUT_MS, connection.ready()).then(() => connection);
  }

  /** Waits until the replicas have all that was sent on `connection`, where there are any. */
  confirm(connection: Connection, keepWaiting: KeepWaiting): Promise<void> | undefined {
    const wait = this.replicaWaits.get(connection)!;
    const confirmed = wait.confirm(keepWaiting);
    if (this.hasReplicas) return confirmed;
    return confirmed?.finally(() => (this.hasReplicas ||= wait.isWaitingNeeded));
  }

  /** Opens a connection of the caller's own, for blocking reads or subscriptions. It follows `key`. */
  connect(
    key: string,
    onUp?: (afterOutage: boolean) => void,
    onMessage?: MessageListener,
  ): Connection {
    let isMoving = false;
    const connection: Connection = this.track({
      locate: async (isRetry) => {
        if (isRetry || this.slots?.isEmpty) await this.discover();
        return { ...this.settings.options, ...this.slots?.masterOf(key) };
      },
      up: () => {
        const wasDown = this.noteUp(connection);
        onUp?.(wasDown);
      },
      onMessage,
      down: (cause) => {
        // Following a slot is an outage only if the new node can't be reached.
        if (!isMoving) this.noteDown(connection, cause);
        isMoving = false;
      },
      moved: () => {
        isMoving = true;
        connection.reopen('its keys moved to another node');
      },
    });
    return connection;
  }

  /** Why a connection is down, if one is. */
  get outage(): string | undefined {
    const [connection] = this.down;
    return connection?.cause;
  }

  disconnect(connection: Connection): Promise<void> {
    this.open.delete(connection);
    this.noteUp(connection);
    return connection.close();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    const connections = [...this.open].map((each) => this.disconnect(each));
    await Promise.all([...connections, this.slots?.close()]);
  }

  /** Uses a connection to one node and closes it. Its failure is not reported as an outage. */
  private async visit(
    node: NodeAddress,
    use: (connection: Connection) => Promise<void>,
  ): Promise<void> {
    const done = new Deferred();
    const end = (): void => done.resolve();
    const connection: Connection = this.track({
      locate: () => ({ ...this.settings.options, ...node }),
      up: () => void use(connection).then(end, end),
      down: end,
      moved: end,
    });
    await within(MASTER_TIMEOUT_MS, done.promise);
    await this.disconnect(connection);
  }

  private share(purpose: string, node: NodeAddress | undefined): Connection {
    const name = node ? `${purpose} ${nameOf(node)}` : purpose;
    return this.shared.get(name) ?? this.openShared(name, node);
  }

  private openShared(name: string, node: NodeAddress | undefined): Connection {
    const retireUnlessMaster = (): void => {
      if (!node || this.slots?.isMaster(node) || connection.isReady || connection.isClosed) return;
      this.shared.delete(name);
      void this.disconnect(connection);
    };
    const connection: Connection = this.track({
      locate: () => ({ ...this.settings.options, ...node }),
      up: () => {
        this.evictionGuard?.noteNewSocket(connection, node ? nameOf(node) : this.address);
        this.noteUp(connection);
      },
      down: (cause) => {
        this.noteDown(connection, cause);
        void this.discover().then(retireUnlessMaster);
      },
      moved: () => void this.discover(),
    });
    this.shared.set(name, connection);
    return connection;
  }

  private track(owner: ConnectionOwner): Connection {
    const up = (): void => {
      wait.noteNewSocket();
      owner.up();
    };
    const connection = new Connection(this.settings.options, { ...owner, up }, this.isCluster);
    const wait = new ReplicaWait(connection, this.replicas ?? this.replicaSets);
    this.replicaWaits.set(connection, wait);
    if (this.isClosed) void connection.close();
    else this.open.add(connection);
    return connection;
  }

  private noteDown(connection: Connection, cause: string): void {
    const isNews = this.down.size === 0;
    this.down.add(connection);
    if (isNews) this.report({ type: 'connection', status: 'lost', server: this.address, cause });
  }

  /** Returns whether the connection had been down. */
  private noteUp(connection: Connection): boolean {
    const wasDown = this.down.delete(connection);
    if (wasDown && this.down.size === 0 && !this.isClosed) {
      this.report({ type: 'connection', status: 'restored', server: this.address });
    }
    return wasDown;
  }
}

function nameOf({ host, port }: NodeAddress): string {
  return `${host}:${port}`;
}
