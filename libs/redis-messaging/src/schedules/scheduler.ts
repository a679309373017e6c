import { randomBytes } from 'node:crypto';
import { SendError } from '../errors.js';
import type { When } from '../options/write-options.js';
import { Outbox } from '../redis/outbox.js';
import type { Runtime } from '../runtime.js';
import type { Draft, Producer } from '../streams/producer.js';
import { type StreamKeys, timetableKey } from '../wire/keys.js';
import { type Promoter, rowOf } from './promoter.js';
import { BOOK, type Booked, type Booking } from './scripts/book.js';
import { CANCEL } from './scripts/cancel.js';

/**
 * Stores messages for later. The entry waits beside its stream, and its time is a row in the one
 * timetable that every process watches. On a Cluster no script can write both, so the row is booked
 * first, with a margin that lets the entry arrive, and moved to its true time afterwards. A crash
 * in between makes the message late, and never loses it.
 */
export class Scheduler {
  private readonly sender: string = randomBytes(6).toString('hex');
  private count = 0;
  private outbox: Outbox<Booking, Booked> | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly producer: Producer,
    private readonly promoter: Promoter,
  ) {}

  private get timetable(): string {
    return timetableKey(this.runtime.settings.prefix);
  }

  schedule(keys: StreamKeys, draft: Draft, when: When): Promise<string> {
    return this.runtime.writes.during(this.store(keys, draft, when));
  }

  /** Resolves to whether the message was still waiting. */
  async cancel(keys: StreamKeys, scheduleId: string): Promise<boolean> {
    const { patient } = this.runtime;
    const dedupeKey = await patient.call<Buffer | null>(keys.scheduled, 'hget', [
      keys.scheduled,
      `dedupe:${scheduleId}`,
    ]);
    const scriptKeys = dedupeKey ? [keys.scheduled, String(dedupeKey)] : [keys.scheduled];
    const removed = await patient.write<number>(CANCEL, scriptKeys, [scheduleId]);
    if (removed > 0) await this.unbook(rowOf(keys, scheduleId));
    return removed > 0;
  }

  private async store(keys: StreamKeys, draft: Draft, when: When): Promise<string> {
    // Rows of one time sort by name, so the counter keeps one process's messages in order.
    const scheduleId = `${this.sender}${(++this.count).toString(16).padStart(12, '0')}`;
    const row = rowOf(keys, scheduleId);
    const margin = this.runtime.settings.sendTimeout + 1000;
    const booking: Booking =
      'at' in when ? [row, when.at, 0, margin] : [row, '', when.delay, margin];
    const [due] = await this.book(booking, 'not-sent');

    const id = await this.producer
      .write(keys, { ...draft, scheduleId })
      .catch(async (error: SendError) => {
        if (error.outcome === 'not-sent') await this.unbook(row);
        throw error;
      });
    if (id === scheduleId)
      this.promoter.lookIn((await this.book([row, due, 0, 0], 'unknown'))[1] + 1);
    else await Promise.all([this.unbook(row), this.adopt(keys, id, due)]);
    return id;
  }

  /** The first write with a `dedupeKey` may have failed halfway, and left its entry with no row. */
  private async adopt(keys: StreamKeys, scheduleId: string, due: number): Promise<void> {
    const { patient } = this.runtime;
    const row = rowOf(keys, scheduleId);
    try {
      if (await patient.call(this.timetable, 'zscore', [this.timetable, row])) return;
      if (!(await patient.call(keys.scheduled, 'hexists', [keys.scheduled, scheduleId]))) return;
    } catch (error) {
      throw new SendError('unknown', `The message may be scheduled. ${(error as Error).message}`);
    }
    await this.book([row, due, 0, 0], 'unknown');
  }

  /** `outcome` is what a failure here means for the message as a whole. */
  private async book(booking: Booking, outcome: SendError['outcome']): Promise<Booked> {
    const { server, settings } = this.runtime;
    this.outbox ??= new Outbox(
      {
        action: 'timetable row',
        writes: this.runtime.writes,
        server,
        connection: () => server.writerFor(this.timetable),
        send: (bookings) => server.write(BOOK, [this.timetable], bookings.flat()),
      },
      settings.sendTimeout,
    );
    try {
      return await this.outbox.push(booking, booking[0].length);
    } catch (error) {
      const verdict = outcome === 'not-sent' ? 'was not scheduled' : 'may be scheduled';
      throw new SendError(outcome, `The message ${verdict}. ${(error as Error).message}`);
    }
  }

  /** Only tidies up: a row with no entry does nothing, and is removed when it falls due. */
  private async unbook(row: string): Promise<void> {
    await this.runtime.server
      .connectionFor(this.timetable)
      .call('zrem', [this.timetable, row])
      .catch(() => undefined);
  }
}
