import { performance } from 'node:perf_hooks';
import { Periodic } from '../async/periodic.js';
import { after, within } from '../async/timers.js';
import type { Recurrence } from '../options/recurrence.js';
import { isOutage } from '../redis/call-error.js';
import { RetryingClient } from '../redis/retrying-client.js';
import { DECLARE_REPEAT, PROMOTE, UNINDEX_SCHEDULE } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { repeatField, scheduleIndexKey, StreamKeys } from '../wire/keys.js';
import { BacklogLease } from './backlog-lease.js';
import { type DuePage, IndexCursor, type Row } from './index-cursor.js';
import { makeTicks, type RepeatState } from './ticks.js';

/** A `@Repeat` that runs here. It has no row in the index, or other processes would make its ticks. */
interface Declared {
  readonly keys: StreamKeys;
  readonly group: string;
  readonly recurrence: Recurrence;
  readonly upkeep: Periodic;
  isBoot: boolean;
}

/** The ms until a `@Repeat`'s next tick, and until the next look at it. */
export interface NextLook {
  readonly nextIn: number;
  readonly lookIn: number;
}

/** How often to look for what other processes have scheduled. The sender itself is on time. */
const POLL_PERIOD = 3000;
/** The rows of a stream that refuses entries wait this long, so that they hold up no others. */
const POSTPONEMENT = 2000;
/** How long a call is tried again while its Cluster node is down, or its connection opens. */
const CALL_TIMEOUT_MS = 2000;
/** A stream whose rows take longer than this is stalled, and the next look goes on without it. */
const PATIENCE_MS = 50;
/** A stream whose master is down is tried again this often, in case another master now has it. */
const LONGEST_STALL_MS = 10_000;
/** Redis may take connections before it takes writes, as while it loads its data. */
const OUTAGE_PAUSE_MS = 250;
/** How often a process renews the lease on a `@Repeat`'s recurrence, at least. */
const RENEWALS_PER_LEASE = 5;
/** A tick that is held back is tried again within these, less often as it grows late. */
const SHORTEST_HOLD_MS = 20;
const LONGEST_HOLD_MS = 1000;

export function rowOf(keys: StreamKeys, scheduleId: string): string {
  return `${scheduleId} ${keys.stream}`;
}

/** Moves scheduled messages and the ticks of repeats into their streams when they fall due. Every process runs one. */
export class Promoter {
  /** The skew that the testing module is moving to. A repeat's ticks until then become one. */
  leapTo = 0;
  /** Streams whose earlier rows are still on their way. Their other rows wait, so that they stay in order. */
  private readonly stalled = new Set<string>();
  private readonly declared = new Map<string, Declared>();
  private readonly head: IndexCursor;
  private readonly lease: BacklogLease;
  private readonly upkeep: Periodic = new Periodic(
    POLL_PERIOD,
    () => this.promoteDue(),
    (error) => this.runtime.reportError('looking for scheduled messages', error),
  );

  constructor(private readonly runtime: Runtime) {
    this.head = new IndexCursor(runtime);
    this.lease = new BacklogLease(runtime);
  }

  start(): void {
    this.upkeep.start();
  }

  stop(): void {
    for (const { upkeep } of this.declared.values()) upkeep.stop();
    this.upkeep.stop();
  }

  lookIn(ms: number): void {
    this.upkeep.turnIn(ms);
  }

  /** Starts to make the ticks of a `@Repeat`, unless it has already. */
  declare(keys: StreamKeys, group: string, recurrence: Recurrence): void {
    if (this.declared.has(group)) return;
    const upkeep = new Periodic(
      Math.min(POLL_PERIOD, this.runtime.settings.lease / RENEWALS_PER_LEASE),
      async (): Promise<number> => (await this.lookAt(repeat)).lookIn,
      (error) => this.runtime.reportError(`making the ticks of "${group}"`, error),
    );
    const repeat: Declared = { keys, group, recurrence, upkeep, isBoot: true };
    this.declared.set(group, repeat);
    upkeep.start();
  }

  /** Makes the tick that is due of each `@Repeat`, without waiting for its turn. */
  lookAtDeclared(): Promise<NextLook[]> {
    return Promise.all(Array.from(this.declared.values(), (repeat) => this.lookAt(repeat)));
  }

  /** Renews the lease on a `@Repeat`'s recurrence, and makes its tick if that is due. */
  private async lookAt(repeat: Declared): Promise<NextLook> {
    const { server, settings, skew } = this.runtime;
    const { keys, group, recurrence, isBoot } = repeat;
    const [state, heldFor] = await server[isBoot ? 'write' : 'run']<[RepeatState, number | null]>(
      DECLARE_REPEAT,
      [keys.scheduled],
      [skew, repeatField(group), JSON.stringify(recurrence), settings.lease, isBoot ? 1 : 0],
    );
    repeat.isBoot = false;
    const target = { redis: server, keys, group, leap: this.leapTo - skew };
    const { ticks, isHeldBack } = await makeTicks(this.runtime, target, [state]);
    const [id, , , now] = state;
    const { due, next = Infinity } = ticks.get(id) ?? {};
    const nextIn = next - now;
    if (due === undefined) return { nextIn, lookIn: Math.min(nextIn, heldFor ?? Infinity) };
    const hold = Math.min(Math.max((now - due) / 4, SHORTEST_HOLD_MS), LONGEST_HOLD_MS);
    // The tick has taken time, so the next look reads the clock again.
    return { nextIn, lookIn: isHeldBack ? hold : 0 };
  }

  /** Starts to move a page of due rows for each cursor. */
  private async promoteDue(): Promise<void> {
    const { lease } = this;
    let cursor: IndexCursor | undefined = this.head;
    for (; cursor && lease.wait === 0; cursor = cursor.next) {
      const page = await this.findDue(cursor);
      if (page.isFull && !(await lease.acquire())) break;
      this.lookIn(page.nextDueIn);
      await this.startMoves(page);
    }
    if (cursor) this.lookIn(lease.wait);
  }

  private async findDue(cursor: IndexCursor): Promise<DuePage> {
    for (let reads = 1; ; reads++) {
      const page = await cursor.read(this.stalled);
      if (page.byStream.size > 0 || page.nextDueIn > 0 || reads >= cursor.readsPerTurn) return page;
    }
  }

  /** Each stream moves on its own. One that takes too long is stalled until it has finished. */
  private async startMoves({ byStream, now }: DuePage): Promise<void> {
    const readAt = performance.now();
    const postponed = (): number => Math.ceil(now + performance.now() - readAt) + POSTPONEMENT;
    const unfinished = new Set(byStream.keys());
    const moves = [...byStream].map(async ([stream, rows]) => {
      await this.move(new StreamKeys(stream, ''), rows, postponed);
      unfinished.delete(stream);
      if (!this.stalled.delete(stream)) return;
      this.head.rewindFor(stream);
      this.lookIn(0);
    });
    if (moves.length > 0) await within(PATIENCE_MS, Promise.all(moves));
    for (const stream of unfinished) this.stalled.add(stream);
  }

  /** Never rejects. In an outage the rows stay as they are, and so keep their order and their `ttl`. */
  private async move(keys: StreamKeys, rows: Row[], postponed: () => number): Promise<void> {
    const { server, settings } = this.runtime;
    try {
      const times = await this.promote(keys, rows);
      const moves = rows.flatMap((row, index) => [...row, times[index] ?? postponed()]);
      this.head.noteRemoval(keys.stream, rows.length);
      const nextDueIn = await server.run<number | null>(
        UNINDEX_SCHEDULE,
        [scheduleIndexKey(settings.prefix)],
        [this.runtime.skew, ...moves],
      );
      this.lookIn(nextDueIn ?? Infinity);
    } catch (error) {
      if (this.upkeep.isStopped) return;
      this.runtime.reportError('looking for scheduled messages', error);
      await this.pauseAfter(error, keys);
    }
  }

  /** Keeps a stream stalled until another try may work. */
  private async pauseAfter(error: unknown, keys: StreamKeys): Promise<void> {
    const connection = this.runtime.server.writerFor(keys.stream);
    const pause = isOutage(error) ? OUTAGE_PAUSE_MS : POSTPONEMENT;
    await within(LONGEST_STALL_MS, connection.ready());
    await new Promise<void>((resolve) => after(pause, resolve).unref());
  }

  /**
   * Resolves to each row's next time, which is 0 if the row is done and missing if Redis refused it. The
   * rows may be on another master, so they move only once the stream's replicas have the entries.
   */
  private async promote(keys: StreamKeys, rows: Row[]): Promise<(number | undefined)[]> {
    const redis = new RetryingClient(this.runtime.server, CALL_TIMEOUT_MS);
    const times: (number | undefined)[] = [];
    try {
      while (times.length < rows.length) {
        const { skew } = this.runtime;
        const left = rows.slice(times.length).map(([name, time]): Row => [idOf(name), time]);
        const results = await redis.write<(number | RepeatState)[]>(
          PROMOTE,
          [keys.stream, keys.scheduled],
          [skew, keys.ownIdPrefix, ...left.flat()],
        );
        const repeats = results.filter((result) => typeof result !== 'number');
        const target = { redis: redis.writer, keys, leap: this.leapTo - skew };
        const { ticks } = await makeTicks(this.runtime, target, repeats);
        const nextOf = ([id]: RepeatState): number | undefined => ticks.get(id)?.next;
        times.push(...results.map((each) => (typeof each === 'number' ? each : nextOf(each))));
      }
    } catch (error) {
      if (isOutage(error)) throw error;
      this.runtime.reportError(`adding scheduled messages to "${keys.stream}"`, error);
    }
    return times;
  }
}

function idOf(row: string): string {
  return row.slice(0, row.indexOf(' '));
}
