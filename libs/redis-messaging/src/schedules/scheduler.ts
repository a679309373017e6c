import { randomBytes } from 'node:crypto';
import type { Source } from '../contracts/source.js';
import { RedisMessagingError, SendError } from '../errors.js';
import type { Recurrence } from '../options/recurrence.js';
import type { Debounce, When } from '../options/write-options.js';
import type {
  DebounceOperation,
  RepeatOperation,
  ScheduleOperation,
} from '../producer/operations.js';
import type { Draft, Producer } from '../producer/producer.js';
import {
  CANCEL_REPEAT,
  CANCEL_SCHEDULE,
  INDEX_SCHEDULE,
  KEEP_ARRIVAL,
} from '../redis/scripts.generated.js';
import { WriteBatcher } from '../redis/write-batcher.js';
import type { Runtime } from '../runtime.js';
import { SCHEDULES } from '../wire/constants.generated.js';
import { debounceField, repeatField, scheduleIndexKey, type StreamKeys } from '../wire/keys.js';
import {
  aliasKey,
  ARRIVAL_KEPT_MS,
  dedupeAlias,
  readOutboxScheduleId,
} from '../wire/outbox-schedule-id.js';
import { schedulesInOutbox } from './outbox-lookup.js';
import { type Promoter, rowOf } from './promoter.js';
import { timedName } from './timed-name.js';

type WithoutId<T> = Omit<T, 'scheduleId'> & Pick<Draft, 'bytes'>;
/** An operation that has yet to get its schedule id. */
type Unnamed =
  WithoutId<ScheduleOperation> | WithoutId<DebounceOperation> | WithoutId<RepeatOperation>;

type IndexRow = [row: string, at: number | '', delay: number, margin: number];
type Indexed = [due: number, dueIn: number];

/** The id of the entry that was removed. If the cancel was stored, the ms since the message was due. */
interface Cancellation {
  readonly removed: string | null;
  readonly overdue: number | null;
}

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

  schedule(
    { keys, contract }: Source,
    draft: Draft,
    when: When,
    debounce?: Debounce,
  ): Promise<string> {
    const operation: Unnamed = debounce
      ? {
          ...draft,
          kind: 'debounce',
          timedName: timedName(debounceField(debounce.key), contract),
          delay: debounce.delay,
          maxDelay: debounce.maxDelay,
        }
      : { ...draft, kind: 'schedule' };
    return this.runtime.writes.during(this.store(keys, operation, when));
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
  async cancel(keys: StreamKeys, scheduleId: string): Promise<boolean> {
    const { outbox, redis, settings, skew } = this.runtime;
    const relayed = readOutboxScheduleId(keys, scheduleId);
    const lookup = [keys.scheduled, `dedupe:${scheduleId}`];
    // Some hosts let a script use only the keys that it declares.
    const dedupeKey = await redis.call<string | null>(keys.scheduled, 'hget', lookup);
    const alias = dedupeKey
      ? dedupeAlias(String(dedupeKey).slice(keys.dedupe('schedule', '').length))
      : relayed?.alias;
    const run = async (due: number | '' = ''): Promise<Cancellation> => {
      const duplicates = alias ? await schedulesInOutbox(this.runtime, keys, alias) : [];
      const scriptKeys = [
        keys.scheduled,
        String(dedupeKey ?? keys.stream),
        relayed?.arrivalKey ?? keys.stream,
        alias ? aliasKey(keys, alias) : keys.stream,
        ...duplicates.flatMap((id) => readOutboxScheduleId(keys, id)?.arrivalKey ?? []),
      ];
      const [removed, overdue] = await redis.write<[string | null, number | null]>(
        CANCEL_SCHEDULE,
        scriptKeys,
        [scheduleId, due, relayed ? 1 : '', alias ?? '', ARRIVAL_KEPT_MS],
      );
      if (removed) await this.unindex(rowOf(keys, removed));
      return { removed, overdue };
    };
    if ((await run()).removed) return true;
    if (!relayed) return false;

    // An empty outbox shows that a row with no arrival key was never committed, or was sent long ago.
    const isOutboxEmpty = await outbox?.awaitRelayed(settings.sendTimeout);
    const { removed, overdue } = await run(relayed.due - skew);
    if (removed || overdue === null) return Boolean(removed);
    // The row had not arrived, unless it was due so long ago that its arrival key has expired.
    if (overdue < (isOutboxEmpty ? 0 : ARRIVAL_KEPT_MS)) return true;
    if (isOutboxEmpty !== false) return false;
    throw new RedisMessagingError(
      'REDIS_UNAVAILABLE',
      'The message may have been sent, or may still be in the outbox, which is behind. If it is still there, it is now cancelled.',
    );
  }

  /**
   * Indexes an entry that is already stored, for a caller who starts over after a crash and so needs
   * no margin. `storedId` differs from `scheduleId` where a `dedupeKey` found an earlier one.
   */
  async indexStored(
    keys: StreamKeys,
    scheduleId: string,
    storedId: string,
    when: When,
  ): Promise<void> {
    if (storedId === SCHEDULES.CANCELLED) return;
    if (storedId !== scheduleId) return this.keepArrival(keys, scheduleId, storedId);
    const [, dueIn] = await this.index(indexRowOf(rowOf(keys, scheduleId), when, 0), 'unknown');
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

    const { id, replacedId } = await this.producer
      .send(keys, { ...operation, scheduleId })
      .catch(async (error: SendError) => {
        if (error.outcome === 'not-sent') await this.unindex(row);
        throw error;
      });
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

  /** The first write with a `dedupeKey` or a repeat's name may have failed halfway, and left its entry with no row. */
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
