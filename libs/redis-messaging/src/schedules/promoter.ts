import { performance } from 'node:perf_hooks';
import { Periodic } from '../async/periodic.js';
import { after, within } from '../async/timers.js';
import { type Recurrence, type Ticks, ticksOf } from '../options/recurrence.js';
import { isOutage } from '../redis/call-error.js';
import type { Argument } from '../redis/resp.js';
import { RetryingClient } from '../redis/retrying-client.js';
import type { Runtime } from '../runtime.js';
import { pairsOf } from '../wire/fields.js';
import { scheduleIndexKey, StreamKeys } from '../wire/keys.js';
import { type Bookmark, type DueReply, FIND_DUE } from './scripts/find-due.js';
import { PROMOTE, type Promotion } from './scripts/promote.js';
import { type RepeatState, TICK } from './scripts/tick.js';
import { UNINDEX_SCHEDULE } from './scripts/unindex-schedule.js';

type Row = [name: string, time: string];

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
const START: Bookmark = [0, ''];

export function rowOf(keys: StreamKeys, scheduleId: string): string {
  return `${scheduleId} ${keys.stream}`;
}

/** Moves scheduled messages and the ticks of repeats into their streams when they fall due. Every process runs one. */
export class Promoter {
  /** The skew that the testing module is moving to. A repeat's ticks until then become one. */
  leapTo = 0;
  /** Streams whose earlier rows are still on their way. Their other rows wait, so that they stay in order. */
  private readonly stalled = new Set<string>();
  private bookmark: Bookmark = START;
  private recoveries = 0;
  private readonly upkeep: Periodic = new Periodic(
    POLL_PERIOD,
    () => this.promoteDue(),
    (error) => this.runtime.reportError('looking for scheduled messages', error),
  );

  constructor(private readonly runtime: Runtime) {}

  start(): void {
    this.upkeep.start();
  }

  stop(): void {
    this.upkeep.stop();
  }

  lookIn(ms: number): void {
    this.upkeep.turnIn(ms);
  }

  /** Starts to move a page of due rows, with each stream on its own. */
  private async promoteDue(): Promise<void> {
    const { server, settings, skew } = this.runtime;
    const { stalled, recoveries } = this;
    const [due, nextDueIn, now, bookmark] = await server.run<DueReply>(
      FIND_DUE,
      [scheduleIndexKey(settings.prefix)],
      [skew, ...this.bookmark, ...stalled],
    );
    if (recoveries === this.recoveries) this.bookmark = bookmark;
    this.lookIn(nextDueIn ?? Infinity);
    const readAt = performance.now();
    const postponed = (): number => Math.ceil(now + performance.now() - readAt) + POSTPONEMENT;

    const byStream = new Map<string, Row[]>();
    for (const row of pairsOf(due.map(String))) {
      const stream = row[0].slice(row[0].indexOf(' ') + 1);
      byStream.set(stream, [...(byStream.get(stream) ?? []), row]);
    }
    const unfinished = new Set(byStream.keys());
    const moves = [...byStream].map(async ([stream, rows]) => {
      await this.move(new StreamKeys(stream, ''), rows, postponed);
      unfinished.delete(stream);
      if (stalled.delete(stream)) this.noteRecovery();
    });
    if (moves.length > 0) await within(PATIENCE_MS, Promise.all(moves));
    for (const stream of unfinished) stalled.add(stream);
  }

  /** The stream's other rows may be before the bookmark. */
  private noteRecovery(): void {
    this.recoveries++;
    this.bookmark = START;
    this.lookIn(0);
  }

  /** Never rejects. In an outage the rows stay as they are, and so keep their order and their `ttl`. */
  private async move(keys: StreamKeys, rows: Row[], postponed: () => number): Promise<void> {
    const { server, settings } = this.runtime;
    try {
      const times = await this.promote(keys, rows);
      const moves = rows.flatMap((row, index) => [...row, times[index] ?? postponed()]);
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
    const scriptKeys = [keys.stream, keys.scheduled];
    const times: (number | undefined)[] = [];
    try {
      while (times.length < rows.length) {
        const { skew } = this.runtime;
        const left = rows.slice(times.length).map(([name, time]): Row => [idOf(name), time]);
        const promotions = await redis.write<Promotion[]>(PROMOTE, scriptKeys, [
          skew,
          ...left.flat(),
        ]);
        const ticks: Argument[] = [];
        const page = promotions.map((promotion, index) => {
          if (typeof promotion === 'number') return promotion;
          const { due, next } = this.ticksOf(keys, promotion, this.leapTo - skew) ?? {};
          if (due !== undefined) ticks.push(left[index]![0], promotion[0], due);
          return next;
        });
        if (ticks.length > 0) await redis.write(TICK, scriptKeys, ticks);
        times.push(...page);
      }
    } catch (error) {
      if (isOutage(error)) throw error;
      this.runtime.reportError(`adding scheduled messages to "${keys.stream}"`, error);
    }
    return times;
  }

  /** This process may not know a zone that another one stored, which must hold up no other repeat. */
  private ticksOf(
    keys: StreamKeys,
    [recurrence, last, now]: RepeatState,
    leap: number,
  ): Ticks | undefined {
    try {
      return ticksOf(JSON.parse(recurrence) as Recurrence, last, now, leap);
    } catch (error) {
      this.runtime.reportError(`working out a repeat of "${keys.stream}"`, error);
      return undefined;
    }
  }
}

function idOf(row: string): string {
  return row.slice(0, row.indexOf(' '));
}
