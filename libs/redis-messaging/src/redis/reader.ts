import { randomBytes } from 'node:crypto';
import { Deferred } from '../async/deferred.js';
import { sleep } from '../async/timers.js';
import type { RawEntry } from '../wire/fields.js';
import { compareIds } from '../wire/ids.js';
import type { StreamKeys } from '../wire/keys.js';
import type { Connection } from './connection.js';
import { INTERRUPT_READER } from './scripts.generated.js';
import type { Server } from './server.js';

/** Claims on the reader's connection. It never rejects. */
export type Claim = (connection: Connection) => Promise<void>;

/** What waits on a reader: a consumer, or a watcher of jobs. */
export interface ReaderMember {
  readonly keys: Pick<StreamKeys, 'stream' | 'list' | 'readerInterrupts'>;
}

/** A second stream to wait for, whose entries say that a message has been woken, redriven or the like. */
export interface Alerts {
  readonly key: string;
  after: string;
  heard(): void;
}

interface Waiter extends ReaderMember {
  readonly alerts: Alerts | undefined;
  /** For a stream, the id that it waits for an entry after. */
  readonly after: string;
  readonly claim: Claim;
  readonly woken: Deferred;
}

/** A list can't be waited for beside other keys, so on a shared reader it is looked at this often. */
const LIST_POLL_MS = 100;
/** Keeps a wait that Redis refuses from being made again at once. */
const PAUSE_AFTER_ERROR_MS = 100;

/**
 * One connection that blocks until any of its consumers has new entries. It only waits: a consumer
 * that is woken claims on the connection for writes. A consumer that has the reader to itself sends
 * its claim right behind the wait instead, which saves a round trip.
 */
export class Reader {
  readonly members = new Set<ReaderMember>();
  private readonly waiters = new Map<ReaderMember, Waiter>();
  private readonly wakeKey: string;
  private connection: Connection;
  private wakes = 0;
  private blockedOn: 'streams' | 'list' | undefined;
  /** The waiter whose claim is on the connection. It is woken only once that has been answered. */
  private claimant: Waiter | undefined;
  private isRunning = false;

  /** @param keys Those of any of its consumers. On a Cluster, all are in one slot. */
  constructor(
    private readonly server: Server,
    keys: ReaderMember['keys'],
  ) {
    this.wakeKey = keys.readerInterrupts(randomBytes(6).toString('hex'));
    this.connection = server.connect(this.wakeKey);
  }

  get isConnected(): boolean {
    return this.connection.isReady;
  }

  /** Resolves once there may be something to read, or once `claim` has been made. It never rejects. */
  wait(member: ReaderMember, after: string, claim: Claim, alerts?: Alerts): Promise<void> {
    const woken = new Deferred();
    this.waiters.set(member, { keys: member.keys, after, claim, alerts, woken });
    if (this.isRunning) this.interrupt();
    else void this.run();
    return woken.promise;
  }

  /** Ends a consumer's wait early. */
  cancel(member: ReaderMember): void {
    const waiter = this.waiters.get(member);
    if (waiter && waiter === this.claimant) this.interrupt();
    else this.wake(member);
  }

  close(): Promise<void> {
    return this.server.disconnect(this.connection);
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    while (this.waiters.size > 0) {
      const { connection } = this;
      if (connection.isClosed) this.wakeAll();
      else if (!connection.isReady) await connection.ready();
      else if (this.members.size === 1) await this.waitAlone(connection);
      else await this.waitForAny(connection);
    }
    this.isRunning = false;
  }

  private async waitAlone(connection: Connection): Promise<void> {
    const [member, waiter] = this.waiters.entries().next().value!;
    const { list } = waiter.keys;
    // Moving a list's last job onto its own end waits for a job, and removes nothing.
    const blocked = list
      ? this.block(
          'list',
          connection.call('blmove', [list, list, 'RIGHT', 'RIGHT', connection.blockTime / 1000]),
        )
      : this.waitForStreams(connection, [waiter], connection.blockTime);
    const hasFailed = blocked.then(
      () => false,
      () => true,
    );
    this.claimant = waiter;
    await waiter.claim(connection);
    if ((await hasFailed) && !connection.isClosed) await sleep(PAUSE_AFTER_ERROR_MS);
    this.claimant = undefined;
    this.wake(member);
  }

  private async waitForAny(connection: Connection): Promise<void> {
    const waiters = [...this.waiters];
    const lists = waiters.filter(([, { keys }]) => keys.list);
    const streams = waiters.flatMap(([, waiter]) => (waiter.keys.list ? [] : waiter));
    try {
      const [ready, ...lengths] = await Promise.all([
        this.waitForStreams(
          connection,
          streams,
          lists.length > 0 ? LIST_POLL_MS : connection.blockTime,
        ),
        ...lists.map(([, { keys }]) => connection.call<number>('llen', [keys.list!])),
      ]);
      for (const [index, [member]] of lists.entries()) if (lengths[index]) this.wake(member);
      for (const [member, { keys }] of waiters) if (ready.has(keys.stream)) this.wake(member);
    } catch {
      // One bad key fails the wait of all. Each one's own claim then shows whose it is.
      if (!connection.isClosed) await sleep(PAUSE_AFTER_ERROR_MS);
      this.wakeAll();
    }
  }

  /** Resolves to the streams that have an entry after the earliest id that is waited for in them. */
  private async waitForStreams(
    connection: Connection,
    waiters: Waiter[],
    timeout: number,
  ): Promise<ReadonlyMap<string, unknown>> {
    const cursors = new Map([[this.wakeKey, `${this.wakes}-0`]]);
    for (const { keys, after, alerts } of waiters) {
      if (alerts) cursors.set(alerts.key, alerts.after);
      const other = cursors.get(keys.stream);
      if (!other || compareIds(after, other) < 0) cursors.set(keys.stream, after);
    }
    const args = ['COUNT', 1, 'BLOCK', timeout, 'STREAMS', ...cursors.keys(), ...cursors.values()];
    const reply = await this.block(
      'streams',
      connection.call<[string, RawEntry[]][] | null>('xread', args, 0),
    );
    const ready = new Map(reply);
    for (const { alerts } of waiters) {
      const entry = alerts && ready.get(alerts.key)?.[0];
      if (!entry) continue;
      alerts.after = entry[0];
      alerts.heard();
    }
    return ready;
  }

  private async block<Reply>(on: 'streams' | 'list', reply: Promise<Reply>): Promise<Reply> {
    this.blockedOn = on;
    try {
      return await reply;
    } finally {
      this.blockedOn = undefined;
    }
  }

  /** Ends the blocking command. Where that fails, it ends by its timeout. */
  private interrupt(): void {
    const { blockedOn, server, wakeKey } = this;
    this.blockedOn = undefined;
    if (blockedOn === 'streams') {
      server.run(INTERRUPT_READER, [wakeKey], [`${++this.wakes}-0`]).catch(() => undefined);
    } else if (blockedOn === 'list') {
      void this.close();
      this.connection = server.connect(wakeKey);
    }
  }

  private wake(member: ReaderMember): void {
    this.waiters.get(member)?.woken.resolve();
    this.waiters.delete(member);
  }

  private wakeAll(): void {
    for (const member of this.waiters.keys()) this.wake(member);
  }
}
