import { performance } from 'node:perf_hooks';
import { CallError } from './call-error.js';
import type { Connection } from './connection.js';
import {
  hasOnlyMigrated,
  hasUnexplainedBacklog,
  parseReplicaSet,
  type ReplicaSets,
} from './replica-sets.js';

/** How long a `WAIT` lasts at first. Each one asks for later writes, so a slow replica needs longer. */
const FIRST_ROUND_MS = 500;
/** How long a count of a primary's replicas is trusted. An idle connection never counts. */
const COUNT_TTL_MS = 1000;

/** Says whether to wait on, given why the replicas have not confirmed so far. */
export type KeepWaiting = (delay: CallError) => boolean;

/** Waits for replicas on one connection, since `WAIT` covers only what its own socket has written. */
export class ReplicaWait {
  private needed: number;
  private countedAt = -Infinity;
  private counting: Promise<void> | undefined;
  private isRefused = false;
  private socket = 0;
  private roundMs = FIRST_ROUND_MS;
  private lastRound: Promise<unknown> = Promise.resolve();
  private nextRound: Promise<number> | undefined;

  /** @param replicas The `replicas` option, or else what decides in its place. */
  constructor(
    private readonly connection: Connection,
    private readonly replicas: number | ReplicaSets,
  ) {
    this.needed = typeof replicas === 'number' ? replicas : 0;
  }

  get isWaitingNeeded(): boolean {
    return this.needed > 0;
  }

  private get isStale(): boolean {
    if (typeof this.replicas === 'number' || this.isRefused) return false;
    if (this.needed === 0 && this.replicas.isReplicaLikely) return true;
    return performance.now() - this.countedAt > COUNT_TTL_MS;
  }

  /** A new socket may lead to another primary. */
  noteNewSocket(): void {
    this.socket++;
    this.countedAt = -Infinity;
    this.isRefused = false;
    this.roundMs = FIRST_ROUND_MS;
  }

  /**
   * Resolves once the replicas have all that was sent on the connection so far. It is `undefined`
   * where there is nothing to wait for, so that a single server pays nothing.
   */
  confirm(keepWaiting: KeepWaiting): Promise<void> | undefined {
    return this.needed > 0 || this.isStale ? this.untilConfirmed(keepWaiting) : undefined;
  }

  private async untilConfirmed(keepWaiting: KeepWaiting): Promise<void> {
    const { socket } = this;
    for (;;) {
      const confirmed = await this.ask().catch((error: Error) => {
        throw unconfirmed(error.message);
      });
      if (socket !== this.socket) throw unconfirmed('The connection to Redis was lost.');
      if (confirmed >= this.needed) return;
      this.countedAt = -Infinity;
      const delay = new CallError('unanswered', this.explain(confirmed));
      if (!keepWaiting(delay)) throw delay;
    }
  }

  /** Resolves to how many replicas have confirmed. */
  private async ask(): Promise<number> {
    const { replicas } = this;
    try {
      if (this.isStale) await (this.counting ??= this.count(replicas as ReplicaSets));
      return this.needed > 0 ? await this.joinRound() : 0;
    } catch (error) {
      if (typeof replicas === 'number' || !isForbidden(error)) throw error;
      this.isRefused = true;
      return (this.needed = replicas.goWithout(`it refuses INFO or WAIT (${error.message})`));
    }
  }

  private async count(sets: ReplicaSets): Promise<void> {
    try {
      // A hosted Redis's proxy may take only one section at a time.
      const sections = ['replication', 'stats'].map((name) => this.connection.call('info', [name]));
      const info = (await Promise.all(sections)).join('\n');
      if (/^role:slave/m.test(info)) throw unconfirmed('The server has become a replica.');
      let set = parseReplicaSet(info);
      if (hasUnexplainedBacklog(set)) {
        const stats = await this.connection.call<string>('info', ['commandstats']).catch(() => '');
        set = { ...set, hasReplicated: !hasOnlyMigrated(stats) };
      }
      this.needed = sets.neededFor(set);
      // No longer wait will bring back a replica that has left.
      if (this.needed === 0 || this.needed > set.online) this.roundMs = FIRST_ROUND_MS;
      this.countedAt = performance.now();
    } finally {
      this.counting = undefined;
    }
  }

  /** One `WAIT` is in flight at a time, and all that is written meanwhile shares the next. */
  private joinRound(): Promise<number> {
    if (this.nextRound) return this.nextRound;
    const round = this.lastRound.then(async () => {
      this.nextRound = undefined;
      const { needed, connection } = this;
      const timeout = Math.min(this.roundMs, connection.blockTime);
      const confirmed = await connection.call<number>('wait', [needed, timeout]);
      if (confirmed < needed) this.roundMs = 2 * timeout;
      return confirmed;
    });
    this.lastRound = round.catch(() => undefined);
    return (this.nextRound = round);
  }

  private explain(confirmed: number): string {
    return typeof this.replicas === 'number'
      ? `${confirmed} of the ${this.needed} "replicas" confirmed it`
      : `${confirmed} of ${this.needed} replica(s) confirmed it. A replica that hangs holds up writes until Redis drops it, after its "repl-timeout"`;
  }
}

function unconfirmed(reason: string): CallError {
  return new CallError('unanswered', `No replica confirmed it. ${reason}`);
}

/** A primary that has just been demoted refuses `WAIT` too, and what it took last is lost. */
function isForbidden(error: unknown): error is CallError {
  return (
    error instanceof CallError &&
    error.code === 'REDIS_REFUSED' &&
    !/with (replica|slave) instances/.test(error.message)
  );
}
