import { performance } from 'node:perf_hooks';
import { Periodic } from '../async/periodic.js';
import { type Recurrence, type Ticks, ticksOf } from '../options/recurrence.js';
import type { Argument } from '../redis/resp.js';
import { RetryingClient } from '../redis/retrying-client.js';
import type { Runtime } from '../runtime.js';
import { pairsOf } from '../wire/fields.js';
import { scheduleIndexKey, StreamKeys } from '../wire/keys.js';
import { type DueReply, FIND_DUE } from './scripts/find-due.js';
import { PROMOTE, type Promotion } from './scripts/promote.js';
import { type RepeatState, TICK } from './scripts/tick.js';
import { UNINDEX_SCHEDULE } from './scripts/unindex-schedule.js';

type Row = [name: string, time: string];

/** How often to look for what other processes have scheduled. The sender itself is on time. */
const POLL_PERIOD = 3000;
/** The rows of a stream that refuses entries wait this long, so that they hold up no others. */
const POSTPONEMENT = 2000;
/** A Cluster node's connection opens on first use. Putting rows off for that would reorder them. */
const CALL_TIMEOUT_MS = 2000;

export function rowOf(keys: StreamKeys, scheduleId: string): string {
  return `${scheduleId} ${keys.stream}`;
}

/** Moves scheduled messages and the ticks of repeats into their streams when they fall due. Every process runs one. */
export class Promoter {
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

  /** Resolves to the time until the next row is due. */
  private async promoteDue(): Promise<number | void> {
    const { server, settings, skew } = this.runtime;
    const scheduleIndex = [scheduleIndexKey(settings.prefix)];
    const [due, firstDueIn, now] = await server.run<DueReply>(FIND_DUE, scheduleIndex, [skew]);
    const readAt = performance.now();
    const postponed = (): number => Math.ceil(now + performance.now() - readAt) + POSTPONEMENT;

    const byStream = new Map<string, Row[]>();
    for (const row of pairsOf(due.map(String))) {
      const stream = row[0].slice(row[0].indexOf(' ') + 1);
      byStream.set(stream, [...(byStream.get(stream) ?? []), row]);
    }
    let nextDueIn = firstDueIn;
    for (const [stream, rows] of byStream) {
      const times = await this.promote(new StreamKeys(stream, ''), rows);
      const moves = rows.flatMap((row, index) => [...row, times[index] ?? postponed()]);
      nextDueIn = await server.run(UNINDEX_SCHEDULE, scheduleIndex, [skew, ...moves]);
    }
    return nextDueIn ?? undefined;
  }

  /**
   * Resolves to each row's next time, which is 0 where it is done and missing where it failed. The
   * rows may be on another master, so they move only once the stream's replicas have the entries.
   */
  private async promote(keys: StreamKeys, rows: Row[]): Promise<(number | undefined)[]> {
    const redis = new RetryingClient(this.runtime.server, CALL_TIMEOUT_MS);
    const scriptKeys = [keys.stream, keys.scheduled];
    const times: (number | undefined)[] = [];
    try {
      while (times.length < rows.length) {
        const left = rows.slice(times.length).map(([name, time]): Row => [idOf(name), time]);
        const promotions = await redis.write<Promotion[]>(PROMOTE, scriptKeys, [
          this.runtime.skew,
          ...left.flat(),
        ]);
        const ticks: Argument[] = [];
        const page = promotions.map((promotion, index) => {
          if (typeof promotion === 'number') return promotion;
          const { due, next } = this.ticksOf(keys, promotion) ?? {};
          if (due !== undefined) ticks.push(left[index]![0], promotion[0], due);
          return next;
        });
        if (ticks.length > 0) await redis.write(TICK, scriptKeys, ticks);
        times.push(...page);
      }
    } catch (error) {
      this.runtime.reportError(`adding scheduled messages to "${keys.stream}"`, error);
    }
    return times;
  }

  /** This process may not know a zone that another one stored, which must hold up no other repeat. */
  private ticksOf(keys: StreamKeys, [recurrence, after, now]: RepeatState): Ticks | undefined {
    try {
      return ticksOf(JSON.parse(recurrence) as Recurrence, after, now);
    } catch (error) {
      this.runtime.reportError(`working out a repeat of "${keys.stream}"`, error);
      return undefined;
    }
  }
}

function idOf(row: string): string {
  return row.slice(0, row.indexOf(' '));
}
