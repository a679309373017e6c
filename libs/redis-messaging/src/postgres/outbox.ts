import { hash, randomBytes } from 'node:crypto';
import { oneChannel, type OneChannel } from '../contracts/channel-contract.js';
import { oneSignal, type Signal } from '../contracts/signal-contract.js';
import { streamContract, type StreamContract } from '../contracts/stream-contract.js';
import type { Engine } from '../engine.js';
import { invalidOption } from '../options/checks.js';
import { checkSignalOptions, type SignalOptions } from '../options/job-options.js';
import {
  type AddOptions,
  checkAddOptions,
  checkScheduleOptions,
  type ScheduleOptions,
  type WriteOptions,
} from '../options/write-options.js';
import { encodePublication } from '../pubsub/publisher.js';
import { WriteOrder } from '../redis/write-order.js';
import { outboxRowField, ROW_REPEAT } from '../wire/entry.js';
import { sizeOf } from '../wire/fields.js';
import type { StreamKeys } from '../wire/keys.js';
import { outboxScheduleId } from '../wire/outbox-schedule-id.js';
import type { RowBody } from './row-body.js';
import type { NewRow, RowInserter } from './row-inserter.js';
import { Transaction, type TransactionHandle } from './transaction.js';

interface OutboxListener {
  /** A transaction has a new row. */
  onInsert(transactionId: string): void;
  /** A schedule with a `dedupeKey` is about to be inserted for this stream. */
  onDedupedSchedule(keys: StreamKeys): void;
}

/** Sends messages if, and only if, a Postgres transaction commits. Redis need not be up. */
export class Outbox {
  private readonly sender: string = randomBytes(6).toString('hex');
  private readonly publications: WriteOrder;
  private schedules = 0;

  constructor(
    private readonly engine: Engine,
    private readonly inserter: RowInserter,
    private readonly listener: OutboxListener,
  ) {
    this.publications = new WriteOrder(engine.runtime.writes, engine.runtime.settings.sendTimeout);
  }

  /** `RedisStreams.add`, once `tx` commits. The message gets its id only then. */
  async add<Input = unknown>(
    tx: TransactionHandle,
    stream: string | StreamContract<Input, unknown>,
    payload: NoInfer<Input>,
    options?: AddOptions,
  ): Promise<void> {
    await this.write('add', tx, stream, payload, checkAddOptions(options, 'Outbox.add'));
  }

  /** `RedisStreams.schedule`, once `tx` commits. Resolves to an id for `RedisStreams.cancel`. */
  async schedule<Input = unknown>(
    tx: TransactionHandle,
    stream: string | StreamContract<Input, unknown>,
    payload: NoInfer<Input>,
    options: ScheduleOptions,
  ): Promise<string> {
    const { when, debounce, ...rest } = checkScheduleOptions(options, 'Outbox.schedule');
    if (debounce) {
      throw invalidOption(
        'Outbox.schedule takes no "debounceKey": rows may reach Redis out of order, and an older payload would replace a newer one. Add a message, and let its handler call RedisStreams.schedule.',
      );
    }
    const name = this.sender + (++this.schedules).toString(16).padStart(12, '0');
    const now = Date.now() + this.engine.runtime.skew;
    const due = 'at' in when ? Math.max(when.at, now) : now + when.delay;
    return this.write('schedule', tx, stream, payload, rest, (keys, dedupeKey) => ({
      scheduleId: outboxScheduleId(name, keys, due, dedupeKey),
      when,
    }));
  }

  /** `RedisStreams.signal`, once `tx` commits. */
  async signal<Input = unknown>(
    tx: TransactionHandle,
    signal: Signal<Input, unknown>,
    payload: NoInfer<Input>,
    options?: SignalOptions,
  ): Promise<void> {
    const { keepFor } = checkSignalOptions(options, 'Outbox.signal');
    const one = oneSignal(signal, 'Outbox.signal: the signal');
    const target = streamContract(one.source, "Outbox.signal: the signal's stream");
    await Transaction.use(tx, 'Outbox.signal', (transaction) =>
      this.engine.producer.prepareSignal(
        'outbox.signal',
        one,
        payload,
        keepFor,
        (_source, draft) => {
          const body = {
            fields: [draft.payload],
            signal: { name: draft.name, keepFor: draft.keepFor },
          };
          return this.insert(transaction, { kind: 'signal', target, body });
        },
      ),
    );
  }

  /** `RedisPubSub.publish`, once `tx` commits. It is sent at most once. */
  async publish<Input = unknown>(
    tx: TransactionHandle,
    channel: string | OneChannel<Input, unknown>,
    payload: NoInfer<Input>,
  ): Promise<void> {
    const target = oneChannel(channel, 'Outbox.publish: the channel');
    const { runtime } = this.engine;
    // It throws if channels can't be used. The relay would find that out too late, and drop the row.
    runtime.channelPrefixOf(target);
    await Transaction.use(tx, 'Outbox.publish', (transaction) => {
      const { message, checked } = encodePublication(
        target,
        payload,
        runtime.settings.maxMessageBytes,
      );
      return this.publications.run(target.name, checked, () =>
        this.insert(transaction, { kind: 'publish', target, body: { fields: [message] } }),
      );
    });
  }

  /** Resolves to the schedule's id, or to `''`. */
  private async write(
    kind: 'add' | 'schedule',
    tx: TransactionHandle,
    stream: unknown,
    payload: unknown,
    options: WriteOptions,
    scheduleOf?: (keys: StreamKeys, dedupeKey?: string) => Pick<RowBody, 'scheduleId' | 'when'>,
  ): Promise<string> {
    const { runtime, producer } = this.engine;
    const target = streamContract(stream, `Outbox.${kind}: the stream`);
    const source = runtime.sourceOf(target);
    return Transaction.use(tx, `Outbox.${kind}`, (transaction) =>
      producer.prepare(`outbox.${kind}`, source, payload, options, async (draft) => {
        const { key, ttl, dedupeKey, dedupeFor } = draft.options;
        // A hash, since a key may be too long for an index.
        const orderingKey =
          key && hash('sha256', JSON.stringify([source.keys.stream, key]), 'base64url');
        const schedule = scheduleOf?.(source.keys, dedupeKey);
        if (schedule && dedupeKey !== undefined) this.listener.onDedupedSchedule(source.keys);
        const row = outboxRowField(source.contract);
        const hasRoom =
          draft.bytes + sizeOf([...row, ROW_REPEAT]) <= runtime.settings.maxMessageBytes;
        const fields = hasRoom ? [...draft.fields, ...row] : draft.fields;
        const body = { fields, ttl, dedupeKey, dedupeFor, ...schedule };
        await this.insert(transaction, { kind, target, orderingKey, body });
        return schedule?.scheduleId ?? '';
      }),
    );
  }

  private async insert(transaction: Transaction, row: NewRow): Promise<void> {
    await this.inserter.insert(transaction, row);
    this.listener.onInsert(await transaction.id);
  }
}
