import { Periodic } from '../async/periodic.js';
import { RetryingClient } from '../redis/retrying-client.js';
import type { Runtime } from '../runtime.js';
import { pairsOf } from '../wire/fields.js';
import { scheduleIndexKey, StreamKeys } from '../wire/keys.js';
import { type DueReply, FIND_DUE } from './scripts/find-due.js';
import { PROMOTE } from './scripts/promote.js';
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

/** Moves scheduled messages into their streams when they fall due. Every process runs one. */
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
    const { server, settings } = this.runtime;
    const scheduleIndex = [scheduleIndexKey(settings.prefix)];
    const [due, nextDueIn] = await server.run<DueReply>(FIND_DUE, scheduleIndex, [
      this.runtime.skew,
    ]);

    const byStream = new Map<string, Row[]>();
    for (const row of pairsOf(due.map(String))) {
      const stream = row[0].slice(row[0].indexOf(' ') + 1);
      byStream.set(stream, [...(byStream.get(stream) ?? []), row]);
    }
    for (const [stream, rows] of byStream) {
      const delay = await this.promote(new StreamKeys(stream, ''), rows);
      await server.run(UNINDEX_SCHEDULE, scheduleIndex, [delay, ...rows.flat()]);
    }
    return nextDueIn ?? undefined;
  }

  /**
   * Resolves to how long the rows must be put off, which is 0 where they are done. They may be on
   * another master, so they are done only once the stream's replicas have the move.
   */
  private async promote(keys: StreamKeys, rows: Row[]): Promise<number> {
    const redis = new RetryingClient(this.runtime.server, CALL_TIMEOUT_MS);
    try {
      for (let done = 0; done < rows.length;) {
        const args = rows.slice(done).flatMap(([name, time]) => [name.split(' ', 1)[0]!, time]);
        done += await redis.write<number>(PROMOTE, [keys.stream, keys.scheduled], args);
      }
      return 0;
    } catch (error) {
      this.runtime.reportError(`adding scheduled messages to "${keys.stream}"`, error);
      return POSTPONEMENT;
    }
  }
}
