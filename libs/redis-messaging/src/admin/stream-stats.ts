import { GROUP_STATS } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import { readActivity } from '../store/stored-activity.js';
import { describeStream } from '../store/stream-counts.js';
import { readFailure } from '../wire/dead-letter.js';
import { type Failure, isPostponement } from '../wire/failure.js';
import type { StreamKeys } from '../wire/keys.js';
import { findDeadlock } from './deadlock.js';
import { countDueSchedules, isDeclaredRepeat } from './due-schedules.js';
import { diagnose, Diagnosis, type Symptoms } from './group-state.js';
import { countVersions, tallyLetters, type Versions } from './versions.js';

/** How far one group has come. */
export interface GroupStats {
  readonly name: string;
  /**
   * Messages that have yet to start: unread, redriven, woken, released, waiting for their key or
   * their turn, or in a queue's list.
   */
  readonly lag: number;
  /**
   * Messages that a new worker could start now. `ready + running` is the figure to scale on, and is
   * right even with no worker up.
   *
   * It includes due retries, waits that are over, due schedules and ticks, and the messages of a
   * dead process once its lease is over. It leaves out messages that are known to wait behind an
   * ordered key, or behind a key that is at its `perKey.concurrency`. That is known only once a
   * worker has read the message.
   *
   * It is 0 while the group is paused. While the breaker is open it is 0, or 1 if a trial is due
   * and there is a message for the trial.
   */
  readonly ready: number;
  /** Messages that live consumers hold, including those that they have read ahead. */
  readonly running: number;
  /** Messages that a consumer holds, and those that are `retrying`. */
  readonly pending: number;
  /** Messages that wait for a retry. */
  readonly retrying: number;
  /** Messages that wait for a time, a signal or children. They are neither lag nor pending. */
  readonly suspended: number;
  readonly deadLetters: number;
  /**
   * Unfinished messages that have begun, and dead letters that have steps, by the version under
   * which they began.
   *
   * The cost doesn't grow with the backlog. Suspended messages are counted from an index, and each
   * dead letter is read once, up to about 20,000 in a call. Of the other messages, about 1,000 are
   * read, or about 50 if no version above 1 is found. A message that was not read counts under 1
   * and under every other version that was found, so the counts can be too high. A message that was
   * suspended by a release with no `version` option counts under 1 until it next runs.
   */
  readonly versions: Versions;
  /** Consumers that have been heard from within their lease. */
  readonly consumers: number;
}

/** A stream and its groups. */
export interface StreamStats {
  /** The entries that the stream holds, finished or not. For a queue, its unfinished jobs. */
  readonly length: number;
  readonly groups: GroupStats[];
}

/** One process's handler, or another program, in a group. */
export interface ConsumerStats {
  readonly name: string;
  readonly pending: number;
  /** The ms since it was heard from. */
  readonly idle: number;
  readonly isLive: boolean;
  /** Its handler's `version`. */
  readonly version: number;
}

/** A group, in full. */
export interface GroupDetails extends GroupStats, Diagnosis {
  /**
   * The ms since the oldest pending message was added, redriven or woken, or 0 if none is pending.
   */
  readonly oldestPendingAge: number;
  readonly isPaused: boolean;
  /** The last id that the group has read. */
  readonly position: string;
  /**
   * How many messages the group is done with. Its growth is the group's throughput, but a seek or a
   * redrive changes it too.
   */
  readonly finished: number;
  /** Entries that another program trimmed before the group had read them. */
  readonly lost: number;
  readonly consumerList: ConsumerStats[];
}

/** A stream or a queue, in full. */
export interface StreamDetails extends StreamStats {
  readonly name: string;
  readonly kind: 'stream' | 'queue';
  /** `false` if Redis has nothing under this name, as after a typing error. */
  readonly exists: boolean;
  /** Messages ever added, trimmed ones included. */
  readonly added: number;
  /** The id of the last entry that was added, even if it has been trimmed, or `'0-0'`. */
  readonly lastId: string;
  /** Dead letters of every group, also of one that has been removed. */
  readonly deadLetters: number;
  readonly groups: GroupDetails[];
}

/**
 * The figures from one `GROUP_STATS` call. Here `ready` leaves out due schedules, and ignores a
 * pause or an open breaker.
 */
export interface GroupFigures extends Omit<
  GroupDetails,
  'deadLetters' | 'versions' | keyof Diagnosis
> {
  readonly listed: number;
  readonly symptoms: Omit<Symptoms, keyof GroupDetails | 'stranded' | 'deadlock'>;
}

type GroupStatsReply = [
  /** Entries after the position, unless there are many and Redis has no count of them. */
  unread: number | null,
  /** Other messages that have yet to start: resumed, released, queued or blocked. */
  waiting: number,
  /** The jobs that are still in a queue's list. */
  listed: number,
  pending: number,
  retrying: number,
  suspended: number,
  oldestPendingAge: number,
  isPaused: 0 | 1,
  position: string,
  added: number,
  consumers: [
    name: string,
    pending: number,
    idle: number,
    isLive: 0 | 1,
    activity: string | null,
    version: number,
  ][],
  lost: number,
  /** See `Symptoms`. */
  symptoms: [lagAge: number, longestIdle: number, heldKeys: number, errors: string[]],
  /** See lua/store/backlog.lua. */
  backlog: [ready: number, running: number],
  /** Set while the breaker is open. */
  breaker?: [error: string, trialIn: number] | null,
];

export async function measureStream(
  runtime: Runtime,
  keys: StreamKeys,
  letters: ReadonlyMap<string, number>,
): Promise<StreamDetails> {
  const { redis } = runtime;
  const { length, added, lastId, exists, groups: names } = await describeStream(redis, keys);
  const groups: GroupDetails[] = [];
  if (letters.size > 0) await tallyLetters(runtime, keys);
  const dueSchedules = names.length > 0 ? await countDueSchedules(runtime, keys) : 0;
  for (const name of names) {
    const store = new GroupStore(runtime, keys, name);
    const [measured, { versions, stranded }] = await Promise.all([
      measureGroup(runtime, store),
      countVersions(runtime, store),
    ]);
    if (!measured) continue;
    const { listed: _listed, symptoms, ...figures } = measured;
    const deadlock =
      figures.lag > 0 && figures.suspended > 0 ? await findDeadlock(runtime, store) : [];
    const diagnosis = diagnose({ ...figures, ...symptoms, stranded, deadlock });
    const ready = readyOf(measured, keys, dueSchedules);
    groups.push({ ...figures, ...diagnosis, ready, deadLetters: letters.get(name) ?? 0, versions });
  }
  const listed = keys.list ? await redis.call<number>(keys.list, 'llen', [keys.list]) : 0;
  return {
    name: keys.name,
    kind: keys.kind,
    exists: exists || listed > 0 || letters.size > 0,
    length: length + listed,
    added: added + listed,
    lastId,
    deadLetters: [...letters.values()].reduce((sum, count) => sum + count, 0),
    groups,
  };
}

export function statsOf(group: GroupDetails): GroupStats {
  const { name, lag, ready, running, pending, retrying, suspended } = group;
  const { deadLetters, versions, consumers } = group;
  return {
    name,
    lag,
    ready,
    running,
    pending,
    retrying,
    suspended,
    deadLetters,
    versions,
    consumers,
  };
}

function readyOf(figures: GroupFigures, keys: StreamKeys, dueSchedules: number): number {
  const { isPaused, lag, pending, suspended, symptoms } = figures;
  // A `@Repeat` adds no tick while its previous tick is unfinished.
  const isTickHeld = isDeclaredRepeat(keys) && lag + pending + suspended > 0;
  const ready = isPaused ? 0 : figures.ready + (isTickHeld ? 0 : dueSchedules);
  return symptoms.breaker ? Number(symptoms.breaker.trialIn === 0 && ready > 0) : ready;
}

export async function measureGroup(
  { redis, settings }: Runtime,
  store: GroupStore,
): Promise<GroupFigures | undefined> {
  const reply = await store.run<GroupStatsReply | null>(GROUP_STATS, [settings.lease], redis);
  if (!reply) return undefined;
  const [
    counted,
    waiting,
    listed,
    pending,
    retrying,
    suspended,
    oldestPendingAge,
    isPaused,
    position,
    added,
    members,
    lost,
    [lagAge, longestIdle, heldKeys, errors],
    [ready, running],
    breaker,
  ] = reply;
  const entries = counted ?? (await store.countUnread(position));
  const unread = Math.max(waiting + entries, 0);
  const consumerList = members.map(([consumer, held, idle, isLive, , version]) => ({
    name: String(consumer),
    pending: held,
    idle,
    isLive: isLive === 1,
    version,
  }));
  const figures = {
    name: store.name,
    lag: unread + listed,
    ready: Math.max(ready + entries, 0) + listed,
    running,
    listed,
    pending,
    retrying,
    suspended,
    consumers: consumerList.filter(({ isLive }) => isLive).length,
    oldestPendingAge,
    isPaused: isPaused === 1,
    position: String(position),
    finished: Math.max(added - unread - pending - suspended - lost, 0),
    lost,
    consumerList,
  };
  const cipher = store.cipher.lenient;
  const failureIn = (stored: string): Failure => readFailure(cipher.decryptJson(String(stored)));
  const symptoms = {
    lagAge: listed > 0 ? Infinity : lagAge,
    longestIdle,
    heldKeys,
    breaker: breaker ? { error: failureIn(breaker[0]), trialIn: breaker[1] } : undefined,
    retryErrors: errors.map(failureIn).filter((error) => !isPostponement(error)),
    reports: members.flatMap(([, , , , report]) => (report ? readActivity(report, cipher) : [])),
  };
  return { ...figures, symptoms };
}
