import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { performance } from 'node:perf_hooks';
import type { Cipher } from '../encryption/cipher.js';
import { RedisMessagingError } from '../errors.js';
import type { RateLimit } from '../options/handler-options.js';
import { isRefusal } from '../redis/call-error.js';
import type { Argument } from '../redis/resp.js';
import {
  ACKNOWLEDGE,
  ACKNOWLEDGE_FENCED,
  ANNOUNCE_TYPES,
  CREATE_GROUP,
  FINISH_JOBS,
  GIVE_UP,
  GIVE_UP_TRIMMED,
  GROUP_EXISTS,
  LEAVE,
  LEAVE_TO_NEWER,
  MARK_START,
  PASS_ON,
  PERMIT,
  RELEASE,
  RENEW,
  REPAIR,
  RETRY,
  SET_ENTRIES_READ,
  SUSPEND,
  SWEEP,
} from '../redis/scripts.generated.js';
import type { Script } from '../redis/script.js';
import { bootFailure } from '../redis/server-check.js';
import type { Runtime } from '../runtime.js';
import { IDS } from '../wire/constants.generated.js';
import { readFailure } from '../wire/dead-letter.js';
import { keyIn } from '../wire/entry.js';
import { describeFailure, isPostponement } from '../wire/failure.js';
import { idBefore, timeOf } from '../wire/ids.js';
import type { StreamKeys } from '../wire/keys.js';
import { excerpt } from '../wire/redact.js';
import type { Delivery } from './delivery.js';
import { type EndedChild, forgetEndedChildren } from './ended-children.js';
import type { Grant, Permits } from './fetch-replies.js';
import { type GroupReply, type GroupScript, keysFor } from './group-script.js';
import type {
  AnnouncedTypes,
  EndingRecord,
  FinishedJob,
  NewerRecord,
  OtherType,
  RetryRecord,
  SuspendRecord,
} from './records.js';
import { countEntries, describeStream } from './stream-counts.js';
import type { Sweep, SweepReply, SweepRequest } from './sweeps.js';

/** Where a script runs: on a connection, or through a client that waits out an outage. */
export interface ScriptRunner {
  run<Reply>(
    script: Script,
    keys: readonly string[],
    args: readonly Argument[],
    maxBytes?: number,
  ): Promise<Reply>;
}

/**
 * Thrown if a new group has no `startFrom`, and the stream's existing entries may already have been
 * handled by the same group under another name.
 */
export class UndecidedStartError extends RedisMessagingError {
  constructor(message: string) {
    super('BOOT_FAILED', message);
  }
}

/** What a handler's options mean for the end of its messages. */
export interface FinishRules {
  /** A dead letter keeps its ordered key. */
  readonly holdsKeys: boolean;
  /**
   * A run holds an ordered key or a slot. An acknowledgement must then prove its delivery count, so
   * that a late run can't free what a later run holds.
   */
  readonly isFenced: boolean;
}

/** `'resumed'` means that a removed group was made again where it had stopped. */
type Creation = 'found' | 'made' | 'resumed';
/**
 * Why another group's history makes the start unclear: the entries that it finished are over a day
 * old, it has no live consumer, or it was removed.
 */
type HistoryKind = 'old' | 'idle' | 'removed';

type CreateReply =
  | [outcome: Creation, firstUnfinished: string, time: string, olderSeenAt: string]
  | [outcome: 'wrong-type', key: string, type: string]
  | [outcome: 'name-clash', problem: string]
  | [outcome: 'has-history', otherGroup: string, kind: HistoryKind];

/** `'waits-first'` is for the message that began the wait for an unknown type. */
type Passing = 'waits' | 'waits-first' | 'unwanted';

/** `'trimmed'` means that the entry is gone, and the message has been given up. */
export type Renewal = 'kept' | 'lost' | 'trimmed';

/** A repair checks a sample. If it forgets more children than this, another repair runs at once. */
const MANY_FORGOTTEN = 5;

const HISTORIES: Record<HistoryKind, (group: string) => string> = {
  old: (group) => `entries over a day old that the group "${group}" has finished`,
  idle: (group) =>
    `entries that the group "${group}" has finished, which has no live consumer and may have been renamed`,
  removed: (group) => `entries that the removed group "${group}" has read`,
};

/** A consumer group's state in Redis, as one consumer sees it. Each change is one atomic script. */
export class GroupStore {
  /** The fields that identify this group in events. */
  readonly names: { readonly stream: string; readonly group: string };
  /** Unique to this start of this process. It carries the stored format, the lease, and the handler's version if that is over 1. */
  readonly consumer: string;
  readonly cipher: Cipher;
  /** Called when a script has left something to take. */
  onFreed: (() => void) | undefined;
  private readonly scriptKeys = new Map<GroupScript, string[]>();
  /** Everything up to this id is known to be finished. A vanished group is made again there. */
  private finishedUpTo = '0-0';
  private clockOffset = 0;
  private sweptTo = { retryCursor: '', position: '' };
  private repairCursor = 0;
  private ownType: string | undefined;

  constructor(
    private readonly runtime: Runtime,
    readonly keys: StreamKeys,
    readonly name: string,
    private readonly rules: FinishRules = { holdsKeys: false, isFenced: false },
    version: number = 1,
  ) {
    const unique = randomBytes(4).toString('hex');
    this.consumer = `${hostname()}:${process.pid}:${unique}:format=3${version > 1 ? `:version=${version}` : ''}:lease=${runtime.settings.lease}`;
    this.names = { stream: keys.name, group: name };
    this.cipher = runtime.cipherOf(keys);
  }

  /** Redis's clock in epoch ms, going by the last sweep. It errs on the early side. */
  get time(): number {
    return performance.now() + this.clockOffset;
  }

  /**
   * Makes the group unless it exists.
   *
   * @param where Names the handler in errors.
   * @param siblings The stream's groups in this app. They are in use, so this group can't be one of
   * them renamed.
   */
  async create(startFrom: string, where: string, siblings: readonly string[]): Promise<void> {
    const isId = startFrom !== 'new' && startFrom !== 'unset';
    const start = isId ? ['after', idBefore(startFrom)] : [startFrom, '0-0'];
    const reply = await this.make([...start, ...siblings], where);
    if (reply === 'resumed' || (reply === 'made' && isId))
      await this.countUnread(this.finishedUpTo);
  }

  /**
   * Recreates the group if `error` says that it has vanished. Resolves to whether it was that
   * error.
   */
  async restoreAfter(error: unknown): Promise<boolean> {
    if (!isRefusal(error, 'NOGROUP')) return false;
    // If a program sets its own ids, it may have reused them for new entries, so start from the
    // beginning.
    const after =
      timeOf(this.finishedUpTo).getTime() < IDS.EARLIEST_CLOCK ? '0-0' : this.finishedUpTo;
    if ((await this.make(['restore', after], 'Making a vanished group again')) !== 'found') {
      const message = `The group "${this.name}" of "${this.keys.name}" had vanished from Redis, and was made again.`;
      this.runtime.report({ type: 'warning', message });
    }
    return true;
  }

  /**
   * Counts the entries after `position`, and stores the group's read count in Redis if possible.
   */
  async countUnread(position: string): Promise<number> {
    const { redis } = this.runtime;
    const { added, lastId } = await describeStream(redis, this.keys);
    const unread = await countEntries(redis, this.keys, position, lastId);
    // If Redis refuses the write, the next caller counts again.
    await this.run(SET_ENTRIES_READ, [position, added - unread]).catch(() => undefined);
    return unread;
  }

  async acknowledge(deliveries: readonly Delivery[]): Promise<void> {
    const [script, args] = this.rules.isFenced
      ? [ACKNOWLEDGE_FENCED, fencingArgs(deliveries)]
      : [ACKNOWLEDGE, deliveries.map(({ ref }) => ref)];
    this.noteProgress(await this.run(script, args));
  }

  async retry(records: readonly RetryRecord[]): Promise<void> {
    const args = records.flatMap(
      ({ delivery, delay, failures, error, batchLimit = '', keyWaitSince = '' }, index) => [
        ...fencingArgs([delivery]),
        delay,
        failures,
        index > 0 && records[index - 1]!.error === error
          ? ''
          : isPostponement(error)
            ? 'null'
            : this.cipher.encryptFailure(describeFailure(error)),
        batchLimit,
        delivery.trials + Number(delivery.isTrial) || '',
        keyWaitSince,
      ],
    );
    const parked = await this.run<(0 | 1)[]>(RETRY, args);
    for (const [index, { delivery, delay, error }] of records.entries()) {
      if (!parked[index]) continue;
      const attempt = delivery.failures + 1;
      this.runtime.report(
        { type: 'retry', ...this.about(delivery), attempt, delay, error },
        delivery.context,
      );
    }
  }

  async finishJobs(jobs: readonly FinishedJob[]): Promise<void> {
    const args: Argument[] = [];
    for (const { delivery, hasExpired, result } of jobs) {
      const how = hasExpired ? 'expired' : (delivery.job!.request ?? 'done');
      args.push(
        delivery.ref,
        this.rules.isFenced ? delivery.count : '',
        how,
        this.cipher.encrypt(result),
      );
    }
    this.noteProgress(await this.run(FINISH_JOBS, args));
  }

  /**
   * Resolves to the ms until the first of the messages is due, or `null` if none has a deadline.
   */
  async suspend(records: readonly SuspendRecord[]): Promise<number | null> {
    const args = records.flatMap(({ delivery, waits, lines, recheckIn = '' }) => [
      ...fencingArgs([delivery]),
      waits,
      this.cipher.encryptJournal(lines),
      recheckIn,
    ]);
    const [dueIn, firstUnfinished] = await this.run<[number | null, string | null]>(SUSPEND, args);
    this.noteProgress(firstUnfinished);
    return dueIn;
  }

  async giveUp(records: readonly EndingRecord[]): Promise<void> {
    const args = records.flatMap((record) => [
      ...fencingArgs([record.delivery]),
      endingOf(record, this.cipher),
    ]);
    const subjects = records.map(({ delivery }) => delivery);
    this.noteProgress(this.resultOf(await this.call(GIVE_UP, args), subjects));
  }

  async announceTypes(
    types: AnnouncedTypes | undefined,
    state: 'booting' | 'running',
  ): Promise<void> {
    this.ownType = types?.handled[0];
    if (types) await this.run(ANNOUNCE_TYPES, [state, JSON.stringify(types)]);
  }

  /** Resolves to a flag per record: whether the message now waits for another process. */
  async passOn(records: readonly (OtherType & { delivery: Delivery })[]): Promise<boolean[]> {
    const passings = await this.run<Passing[]>(PASS_ON, [
      this.ownType ?? '',
      ...records.flatMap(({ delivery, type, isUnknown }) => [
        ...fencingArgs([delivery]),
        type,
        Number(isUnknown),
      ]),
    ]);
    for (const [index, { type }] of records.entries()) {
      if (passings[index] !== 'waits-first') continue;
      const message = `The group "${this.name}" of "${this.keys.name}" got the type ${JSON.stringify(excerpt(type, 100))}, which its contract lacks. Such messages wait ten minutes for a process that knows the type, and are then dead-lettered.`;
      this.runtime.report({ type: 'warning', message });
    }
    return passings.map((passing) => passing !== 'unwanted');
  }

  async leaveToNewer(records: readonly NewerRecord[]): Promise<void> {
    const args = records.flatMap(({ delivery, version }) => [...fencingArgs([delivery]), version]);
    await this.run(LEAVE_TO_NEWER, args);
  }

  async release(deliveries: readonly Delivery[]): Promise<void> {
    await this.run(RELEASE, fencingArgs(deliveries));
  }

  async renew(deliveries: readonly Delivery[]): Promise<Renewal[]> {
    const args = [this.runtime.settings.lease, ...fencingArgs(deliveries)];
    const renewals = await this.run<Renewal[]>(RENEW, args);
    const trimmed = deliveries.filter((_, index) => renewals[index] === 'trimmed');
    if (trimmed.length > 0) await this.run(GIVE_UP_TRIMMED, fencingArgs(trimmed));
    return renewals;
  }

  async markStart(delivery: Delivery, mark: 'started' | 'alone'): Promise<boolean> {
    return (await this.run<number>(MARK_START, [...fencingArgs([delivery]), mark])) === 1;
  }

  permit({ max, per }: RateLimit, wanted: number, unused: readonly Permits[]): Promise<Grant> {
    return this.run(PERMIT, [max, per, wanted, ...unused.flat()]);
  }

  async sweep(request: SweepRequest): Promise<Sweep> {
    const json = JSON.stringify({
      ...request,
      ...this.sweptTo,
      lease: this.runtime.settings.lease,
    });
    const [
      time,
      grace,
      shortestLease,
      recovered,
      hasMore,
      firstUnfinished,
      repairable,
      retryCursor,
      position,
      isIdle,
    ] = await this.run<SweepReply>(SWEEP, [json]);
    this.sweptTo = { retryCursor, position };
    this.clockOffset = time - performance.now();
    this.noteProgress(firstUnfinished);
    return {
      time,
      grace,
      shortestLease,
      recovered,
      hasMore: hasMore === 1,
      needsRepair: repairable > 0,
      isIdle: isIdle === 1,
    };
  }

  /**
   * Resets this consumer's idle time, with the same read as lua/scripts/consumer/sweep.lua uses.
   */
  async showLife(): Promise<void> {
    const { stream } = this.keys;
    const args = ['GROUP', this.name, this.consumer, 'COUNT', 1, 'STREAMS', stream, IDS.LAST];
    await this.runtime.server.connectionFor(stream).call('xreadgroup', args);
  }

  async leave(): Promise<void> {
    while (await this.run<number>(LEAVE, []));
  }

  /** Resolves to whether there is more to do now. */
  async repair(runner?: ScriptRunner): Promise<boolean> {
    const [cursor, hasMore, children] = await this.run<[number, 0 | 1, EndedChild[]]>(
      REPAIR,
      [this.repairCursor],
      runner,
    );
    this.repairCursor = cursor;
    const forgotten = await forgetEndedChildren(
      this,
      children,
      (keys, group) => new GroupStore(this.runtime, keys, group),
    );
    return hasMore === 1 || forgotten > MANY_FORGOTTEN;
  }

  async exists(runner?: ScriptRunner): Promise<boolean> {
    return (await this.run<number>(GROUP_EXISTS, [], runner)) === 1;
  }

  async hasEntry(id: string): Promise<boolean> {
    const connection = this.runtime.server.connectionFor(this.keys.stream);
    return (await connection.call<unknown[]>('xrange', [this.keys.stream, id, id])).length > 0;
  }

  /** The fields that identify a message in events. */
  about({ id, fields }: Delivery): { stream: string; group: string; id: string; key?: string } {
    const key = keyIn(fields);
    return { ...this.names, id, ...(key !== undefined && { key }) };
  }

  reportError(action: string, error: unknown): void {
    this.runtime.reportError(`${action} for group "${this.name}" of "${this.keys.name}"`, error);
  }

  /** Runs a script, and reports the dead letters and losses that it came upon. */
  async run<Result>(
    script: GroupScript,
    args: readonly Argument[],
    runner?: ScriptRunner,
    maxBytes?: number,
  ): Promise<Result> {
    return this.resultOf(await this.call<Result>(script, args, runner, maxBytes));
  }

  private call<Result>(
    script: GroupScript,
    args: readonly Argument[],
    runner: ScriptRunner = this.runtime.server,
    maxBytes?: number,
  ): Promise<GroupReply<Result>> {
    return runner.run(
      script,
      this.keysFor(script),
      [this.name, this.consumer, this.runtime.skew, Number(this.rules.holdsKeys), ...args],
      maxBytes,
    );
  }

  private resultOf<Result>(
    [result, letters, hasReady, lost, hasEvents]: GroupReply<Result>,
    subjects?: readonly Delivery[],
  ): Result {
    const { report } = this.runtime;
    if (lost > 0) report({ type: 'lost', ...this.names, count: lost });
    for (const [letterId, id, reason, error] of letters) {
      const cipher = this.cipher.lenient;
      const own = subjects?.find((subject) => subject.id === id);
      const about = own ? this.about(own) : { ...this.names, id };
      report(
        {
          type: 'dead-letter',
          ...about,
          letterId,
          reason,
          error: readFailure(cipher.decryptJson(error)),
        },
        own?.context,
      );
    }
    if (hasReady) this.onFreed?.();
    if (hasEvents) this.runtime.onCrossSlotEvents?.(this.keys, this.name);
    return result;
  }

  private keysFor(script: GroupScript): string[] {
    let keys = this.scriptKeys.get(script);
    if (!keys) this.scriptKeys.set(script, (keys = keysFor(script, this.keys, this.name)));
    return keys;
  }

  private async make(args: readonly string[], where: string): Promise<Creation> {
    const { runtime } = this;
    const values = await this.run<unknown[]>(CREATE_GROUP, [runtime.olderWorkerSeenAt, ...args]);
    const reply = values.map(String) as CreateReply;
    switch (reply[0]) {
      case 'wrong-type':
        throw bootFailure(
          `${where}: the key "${reply[1]}" holds a ${reply[2]}, and the ${this.keys.kind} "${this.keys.name}" needs it. Use another name, set a "prefix", or delete that key.`,
        );
      case 'name-clash':
        throw bootFailure(`${where}: ${reply[1]}`);
      case 'has-history':
        throw new UndecidedStartError(
          `${where}: the group "${this.name}" is new, and "${this.keys.name}" holds ${HISTORIES[reply[2]](reply[1])}. Set "startFrom" to 'beginning' to run them all in this group too, or to 'new' to skip them.`,
        );
      default: {
        const [outcome, firstUnfinished, time, olderSeenAt] = reply;
        this.noteProgress(firstUnfinished);
        this.clockOffset = Number(time) - performance.now();
        runtime.olderWorkerSeenAt = Math.max(runtime.olderWorkerSeenAt, Number(olderSeenAt));
        return outcome;
      }
    }
  }

  private noteProgress(firstUnfinished: string | null): void {
    if (!firstUnfinished) return;
    this.finishedUpTo = firstUnfinished.startsWith('(')
      ? firstUnfinished.slice(1)
      : idBefore(firstUnfinished);
  }
}

/** What proves to a script that the messages are still this consumer's. */
function fencingArgs(deliveries: readonly Delivery[]): Argument[] {
  return deliveries.flatMap(({ ref, count }) => [ref, count]);
}

/** See lua/store/give_up.lua. */
function endingOf(
  { delivery, attempts = delivery.failures + 1, ...ending }: EndingRecord,
  cipher: Cipher,
): string {
  return JSON.stringify({
    reason: ending.reason,
    failure: cipher.encryptFailure(describeFailure(ending.error)),
    attempts,
    has_run: true,
    is_quiet: ending.isQuiet,
    passes: ending.passes,
    causes: JSON.stringify(ending.causes ?? []),
    has_effects: ending.hasEffects,
    standing: JSON.stringify(ending.standing),
  });
}
