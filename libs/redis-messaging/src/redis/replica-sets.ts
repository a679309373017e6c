import { performance } from 'node:perf_hooks';

/** A replica reports once a second, so one that has been silent for longer has fallen behind. */
const MAX_LAG_S = 2;
const MAX_PRIMARIES = 1000;
/** A primary that took over from one seen this recently is new, and can't be on its way out yet. */
const JUST_PROMOTED_MS = 60_000;
/** Between two counts that are further apart, a replica can come online and be promoted. */
const MAX_COUNT_GAP_MS = 250;

/** What the `replication` and `stats` sections of `INFO` say of a primary. */
export interface ReplicaSet {
  /** The id of its history, which changes when a replica is promoted. */
  readonly id: string;
  /** The id that it had before its promotion. */
  readonly formerId: string;
  /** Whether it has had a replica lately, or has been one. */
  readonly hasReplicated: boolean;
  readonly online: number;
  /** Those of the online replicas that keep up. */
  readonly inSync: number;
  /** How many times a replica has disconnected since the server started. */
  readonly departures: number;
}

export function parseReplicaSet(info: string): ReplicaSet {
  const lags = [...info.matchAll(/^slave\d+:.*\bstate=online\b.*$/gm)].map(([line]) =>
    Number(/\blag=(\d+)/.exec(line)?.[1] ?? 0),
  );
  const count = (name: string): number =>
    Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1] ?? 0);
  const arrivals = count('sync_full') + count('sync_partial_ok');
  // `connected_slaves` would also count the links of a slot migration.
  const connected = info.match(/^slave\d+:/gm)?.length ?? 0;
  return {
    id: /^master_replid:(\w+)/m.exec(info)?.[1] ?? '',
    formerId: /^master_replid2:(\w+)/m.exec(info)?.[1] ?? '',
    hasReplicated: /^repl_backlog_active:1/m.test(info),
    online: lags.length,
    inSync: lags.filter((lag) => lag <= MAX_LAG_S).length,
    departures: Math.max(arrivals - connected, 0),
  };
}

/**
 * Whether the backlog may be there for a slot migration alone. Redis 8.4 and later start one on the
 * source of an atomic migration.
 */
export function hasUnexplainedBacklog(set: ReplicaSet): boolean {
  return set.hasReplicated && set.online + set.departures === 0 && /^0*$/.test(set.formerId);
}

/**
 * Whether `INFO commandstats` shows a migration and no replica. A replica sends `REPLCONF` each
 * second, so it shows here even if `CONFIG RESETSTAT` has cleared the count of its sync.
 */
export function hasOnlyMigrated(commandStats: string): boolean {
  return (
    /^cmdstat_cluster\|syncslots:/m.test(commandStats) && !/^cmdstat_replconf:/m.test(commandStats)
  );
}

/** The last count of a primary. */
interface Known {
  /** With any replica that has left and is still waited for. */
  readonly online: number;
  readonly departures: number;
  readonly seenAt: number;
  readonly shrankAt?: number;
}

/** Decides how many replicas must confirm a write, where the app has not set `replicas`. */
export class ReplicaSets {
  /** A primary that has had a replica, or has been one, is likely to get one back at any moment. */
  isReplicaLikely = false;
  private readonly known = new Map<string, Known>();
  private mostOnline: number;

  /**
   * @param grace How long a replica that has left is still waited for. It may have been promoted,
   * and then whatever the old primary takes is lost.
   * @param areExpected Whether to warn of a primary that has no replica.
   */
  constructor(
    private readonly grace: number,
    private areExpected: boolean,
    private readonly warn: (reason: string) => void,
  ) {
    this.mostOnline = Number(areExpected);
  }

  /** Every replica that is in sync, since any of them may take over, and at least one that is online. */
  neededFor(set: ReplicaSet, now: number = performance.now()): number {
    const { id, online, inSync, departures } = set;
    const before = this.justBefore(set, now);
    const shrankAt = before.shrankAt ?? now;
    const isWaiting = online < before.online && now - shrankAt < this.grace;
    if (this.known.size >= MAX_PRIMARIES) this.known.clear();
    const seen = { online, departures, seenAt: now };
    this.known.set(id, isWaiting ? { ...seen, online: before.online, shrankAt } : seen);
    this.mostOnline = Math.max(this.mostOnline, before.online, online);
    if (isWaiting) return before.online;

    this.isReplicaLikely ||= online > 0 || set.hasReplicated;
    this.areExpected ||= online > before.online;
    return online > 0 ? Math.max(inSync, 1) : this.goWithout('it has no replica online');
  }

  /** A replica that left while nobody counted may have left a moment ago, in a planned failover. */
  private justBefore(set: ReplicaSet, now: number): Pick<Known, 'online' | 'shrankAt'> {
    const { id, online, departures, hasReplicated } = set;
    const last = this.known.get(id);
    if (!last) return { online: Number(online === 0 && hasReplicated && !this.isNew(set, now)) };
    const wasMissed = departures !== last.departures && now - last.seenAt > MAX_COUNT_GAP_MS;
    return wasMissed && online < this.mostOnline
      ? { online: Math.max(last.online, online + 1) }
      : last;
  }

  /** One that has lost a replica before is new only if its predecessor was counted just now. */
  private isNew({ formerId, departures }: ReplicaSet, now: number): boolean {
    const sinceFormer = now - (this.known.get(formerId)?.seenAt ?? -Infinity);
    return sinceFormer < (departures === 0 ? JUST_PROMOTED_MS : this.grace);
  }

  /** Writes go on unconfirmed. That is told once, where replicas were expected. */
  goWithout(reason: string): 0 {
    if (this.areExpected) this.warn(reason);
    this.areExpected = false;
    return 0;
  }
}
