import { RedisMessagingError } from '../errors.js';
import { CANCEL_BY_OWN_ID, CANCEL_SCHEDULE } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { ownIdField, type StreamKeys } from '../wire/keys.js';
import {
  aliasKey,
  ARRIVAL_KEPT_MS,
  dedupeAlias,
  fieldAlias,
  type OutboxSchedule,
  readOutboxScheduleId,
} from '../wire/outbox-schedule-id.js';
import { schedulesInOutbox } from './outbox-lookup.js';
import { rowOf } from './promoter.js';

/** The id of the entry that was removed. If the cancel was stored, the ms since the message was due. */
type Cancellation = [removed: string | null, overdue: number | null];

/** Takes back one scheduled message, in Redis or in the outbox. Its id may be the user's own. */
export class ScheduleCancel {
  private readonly relayed: OutboxSchedule | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly keys: StreamKeys,
    private readonly id: string,
    private readonly unindex: (row: string) => Promise<void>,
  ) {
    this.relayed = readOutboxScheduleId(keys, id);
  }

  /** Resolves to whether the message was still waiting. */
  async run(): Promise<boolean> {
    const { runtime, keys, id, relayed } = this;
    // Some hosts let a script use only the keys that it declares, so the dedupe key is read first.
    const [dedupeKey, isOwnId] = await runtime.redis.call<(string | null)[]>(
      keys.scheduled,
      'hmget',
      [keys.scheduled, `dedupe:${id}`, ownIdField(id)],
    );
    if (isOwnId) return this.cancelByOwnId();
    const [removed] = await this.remove(dedupeKey);
    if (removed || (relayed && (await this.cancelRow(relayed, dedupeKey)))) return true;
    return !relayed?.due && this.cancelByOwnId();
  }

  private async cancelRow(
    { due }: OutboxSchedule,
    dedupeKey: string | null | undefined,
  ): Promise<boolean> {
    const { outbox, settings, skew } = this.runtime;
    // An empty outbox shows that a row with no arrival key was never committed, or was sent long ago.
    const isOutboxEmpty = await outbox?.awaitRelayed(settings.sendTimeout);
    const [removed, overdue] = await this.remove(dedupeKey, due - skew);
    if (removed || overdue === null) return Boolean(removed);
    // The row had not arrived, unless it was due so long ago that its arrival key has expired.
    if (overdue < (isOutboxEmpty ? 0 : ARRIVAL_KEPT_MS)) return true;
    if (isOutboxEmpty !== false) return false;
    throw new RedisMessagingError(
      'REDIS_UNAVAILABLE',
      'The message may have been sent, or may still be in the outbox, which is behind. If it is still there, it is now cancelled.',
    );
  }

  /** With `due`, the cancel is stored for a row that has yet to arrive. */
  private async remove(
    dedupeKey: string | null | undefined,
    due: number | '' = '',
  ): Promise<Cancellation> {
    const { runtime, keys, id, relayed } = this;
    const alias = dedupeKey
      ? dedupeAlias(dedupeKey.slice(keys.dedupe('schedule', '').length))
      : relayed?.alias;
    const scriptKeys = [
      keys.scheduled,
      dedupeKey ?? keys.stream,
      relayed?.arrivalKey ?? keys.stream,
      alias ? aliasKey(keys, alias) : keys.stream,
      ...(alias ? await this.rowsWith(alias) : []).map(({ arrivalKey }) => arrivalKey),
    ];
    const args = [id, due, relayed ? 1 : '', alias ?? '', ARRIVAL_KEPT_MS];
    const [removed, overdue] = await runtime.redis.write<Cancellation>(
      CANCEL_SCHEDULE,
      scriptKeys,
      args,
    );
    if (removed) await this.unindex(rowOf(keys, removed));
    return [removed, overdue];
  }

  private async cancelByOwnId(): Promise<boolean> {
    const { runtime, keys, id } = this;
    const rows = await this.rowsWith(fieldAlias(ownIdField(id)));
    const [removed, cancelledRows] = await runtime.redis.write<[string | null, number]>(
      CANCEL_BY_OWN_ID,
      [keys.scheduled, ...rows.map(({ arrivalKey }) => arrivalKey)],
      [ownIdField(id), rows.reduce((latest, { due }) => Math.max(latest, due), 0)],
    );
    if (removed) await this.unindex(rowOf(keys, removed));
    return removed !== null || cancelledRows > 0;
  }

  private async rowsWith(alias: string): Promise<OutboxSchedule[]> {
    const ids = await schedulesInOutbox(this.runtime, this.keys, alias);
    return ids.flatMap((id) => readOutboxScheduleId(this.keys, id) ?? []);
  }
}
