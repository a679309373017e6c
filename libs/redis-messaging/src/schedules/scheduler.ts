import { randomBytes } from 'node:crypto';
import type { Source } from '../contracts/source.js';
import { SendError } from '../errors.js';
import type { Recurrence } from '../options/recurrence.js';
import type { Timing, When } from '../options/write-options.js';
import type {
  DebounceOperation,
  RepeatOperation,
  ScheduleOperation,
} from '../producer/operations.js';
import type { Draft, Producer } from '../producer/producer.js';
import { refusalOf } from '../producer/refusals.js';
import { CANCEL_REPEAT, INDEX_SCHEDULE, KEEP_ARRIVAL } from '../redis/scripts.generated.js';
import { WriteBatcher } from '../redis/write-batcher.js';
import type { Runtime } from '../runtime.js';
import { SCHEDULES } from '../wire/constants.generated.js';
import { ownTypeOf } from '../wire/entry.js';
import { repeatField, scheduleIndexKey, type StreamKeys } from '../wire/keys.js';
import { ARRIVAL_KEPT_MS, readOutboxScheduleId } from '../wire/outbox-schedule-id.js';
import { type Promoter, rowOf } from './promoter.js';
import { ScheduleCancel } from './schedule-cancel.js';
import { debouncingOf, timedName } from './timed-name.js';

type WithoutId<T> = Omit<T, 'scheduleId' | 'when'> & Pick<Draft, 'bytes'>;
/** An operation that has yet to get its schedule id and its time. */
type Unnamed =
  WithoutId<ScheduleOperation> | WithoutId<DebounceOperation> | WithoutId<RepeatOperation>;

type IndexRow = [row: string, at: number | '', delay: number, margin: number];
type Indexed = [due: number, dueIn: number];

/**
 * Stores messages for later. The entry waits beside its stream, and its time is a row in the one
 * schedule index that every process watches. On a Cluster no script can write both, so the row is indexed
 * first, with a margin that lets the entry arrive, and moved to its true time afterwards. A crash
 * in between makes the message late, and never loses it.
 */
export class Scheduler {
  private readonly sender: string = randomBytes(6).toString('hex');
  private count = 0;
  private batcher: WriteBatcher<IndexRow, Indexed> | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly producer: Producer,
    private readonly promoter: Promoter,
  ) {}

  private get scheduleIndex(): string {
    return scheduleIndexKey(this.runtime.settings.prefix);
  }

  /** Resolves to an id for `cancel`. */
  async schedule({ keys, contract }: Source, draft: Draft, timing: Timing): Promise<string> {
    const { when, id, debounce } = timing;
    const own = id === undefined ? undefined : { id, type: ownTypeOf(contract) };
    const operation: Unnamed = debounce
      ? { ...draft, kind: 'debounce', ...debouncingOf(debounce, contract) }
      : { ...draft, kind: 'schedule', own };
    const storedId = await this.runtime.writes.during(this.store(keys, operation, when));
    return id ?? storedId;
  }

  /** A new repeat's row is due at once, and the promoter moves it to the first tick. */
  async repeat(source: Source, draft: Draft, name: string, recurrence: Recurrence): Promise<void> {
    const operation: Unnamed = {
      ...draft,
      kind: 'repeat',
      timedName: timedName(repeatField(name), source.contract),
      recurrence: JSON.stringify(recurrence),
    };
    await this.runtime.writes.during(this.store(source.keys, operation, { delay: 0 }));
  }

  /** Resolves to whether there was such a repeat. */
  async cancelRepeat({ keys, contract }: Source, name: string): Promise<boolean> {
    const ids = await this.runtime.redis.write<string[]>(
      CANCEL_REPEAT,
      [keys.scheduled],
      [JSON.stringify(timedName(repeatField(name), contract))],
    );
    await Promise.all(ids.map((id) => this.unindex(rowOf(keys, id))));
    return ids.length > 0;
  }

  /** Resolves to whether the message was still waiting, in Redis or in the outbox. */
  cancel(keys: StreamKeys, id: string): Promise<boolean> {
    return new ScheduleCancel(this.runtime, keys, id, (row) => this.unindex(row)).run();
  }

  /**
   * Indexes an entry that is already stored, for a caller who starts over after a crash and so needs
   * no margin. `storedId` differs from `scheduleId` if the operation has found an earlier entry.
   */
  async indexStored(
    keys: StreamKeys,
    { kind, scheduleId, when }: ScheduleOperation | DebounceOperation,
    storedId: string,
  ): Promise<void> {
    if (storedId === SCHEDULES.CANCELLED) return;
    if (storedId !== scheduleId && kind === 'schedule')
      return this.keepArrival(keys, scheduleId, storedId);
    const [, dueIn] = await this.index(indexRowOf(rowOf(keys, storedId), when, 0), 'unknown');
    this.promoter.lookIn(dueIn + 1);
  }

  /** The id of a duplicate must find the first message for as long as that waits, which may be past its own time. */
  private async keepArrival(keys: StreamKeys, scheduleId: string, firstId: string): Promise<void> {
    const { redis, skew } = this.runtime;
    const key = readOutboxScheduleId(keys, scheduleId)?.arrivalKey;
    const args = [this.scheduleIndex, rowOf(keys, firstId)];
    const due = await redis.call<string | null>(this.scheduleIndex, 'zscore', args);
    if (key && due) await redis.write(KEEP_ARRIVAL, [key], [Number(due) - skew, ARRIVAL_KEPT_MS]);
  }

  private async store(keys: StreamKeys, operation: Unnamed, when: When): Promise<string> {
    // Rows of one time sort by name, so the counter keeps one process's messages in order.
    const scheduleId = `${this.sender}${(++this.count).toString(16).padStart(12, '0')}`;
    const row = rowOf(keys, scheduleId);
    const margin = this.runtime.settings.sendTimeout + 1000;
    const [due] = await this.index(indexRowOf(row, when, margin), 'not-sent');

    const named = { ...operation, scheduleId, when: { at: due } };
    const { id, replacedId } = await this.producer
      .send(keys, named)
      .catch(async (error: SendError) => {
        if (error.outcome === 'not-sent') await this.unindex(row);
        throw error;
      });
    const refusal = refusalOf(id, named, keys);
    if (refusal) {
      await this.unindex(row);
      throw refusal;
    }
    const unused = id === scheduleId ? replacedId : scheduleId;
    // A debounced message may now be due sooner than its row says.
    const hasNewTime = id === scheduleId || operation.kind === 'debounce';
    await Promise.all([
      unused && this.unindex(rowOf(keys, unused)),
      hasNewTime ? this.indexAt(rowOf(keys, id), due) : this.adopt(keys, id, due),
    ]);
    return id;
  }

  private async indexAt(row: string, due: number): Promise<void> {
    const [, dueIn] = await this.index([row, due, 0, 0], 'unknown');
    this.promoter.lookIn(dueIn + 1);
  }

  /** The first write with a `dedupeKey`, an own id or a repeat's name may have failed halfway, and left its entry with no row. */
  private async adopt(keys: StreamKeys, scheduleId: string, due: number): Promise<void> {
    const { redis } = this.runtime;
    const row = rowOf(keys, scheduleId);
    try {
      if (await redis.call(this.scheduleIndex, 'zscore', [this.scheduleIndex, row])) return;
      if (!(await redis.call(keys.scheduled, 'hexists', [keys.scheduled, scheduleId]))) return;
    } catch (error) {
      throw new SendError('unknown', `The message may be scheduled. ${(error as Error).message}`);
    }
    await this.index([row, due, 0, 0], 'unknown');
  }

  /** `outcome` is what a failure here means for the message as a whole. */
  private async index(indexRow: IndexRow, outcome: SendError['outcome']): Promise<Indexed> {
    const { server, settings } = this.runtime;
    this.batcher ??= new WriteBatcher(
      {
        action: 'schedule index row',
        writes: this.runtime.writes,
        server,
        connection: () => server.writerFor(this.scheduleIndex),
        send: (rows) =>
          server.write(INDEX_SCHEDULE, [this.scheduleIndex], [this.runtime.skew, ...rows.flat()]),
      },
      settings.sendTimeout,
    );
    try {
      return await this.batcher.push(indexRow, indexRow[0].length);
    } catch (error) {
      const verdict = outcome === 'not-sent' ? 'was not scheduled' : 'may be scheduled';
      throw new SendError(outcome, `The message ${verdict}. ${(error as Error).message}`);
    }
  }

  /** Only tidies up: a row with no entry does nothing, and is removed when it falls due. */
  private async unindex(row: string): Promise<void> {
    await this.runtime.server
      .connectionFor(this.scheduleIndex)
      .call('zrem', [this.scheduleIndex, row])
      .catch(() => undefined);
  }
}

function indexRowOf(row: string, when: When, margin: number): IndexRow {
  return 'at' in when ? [row, when.at, 0, margin] : [row, '', when.delay, margin];
}
