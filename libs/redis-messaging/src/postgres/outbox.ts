import { hash, randomBytes } from 'node:crypto';
import { oneChannel, type OneChannel } from '../contracts/channel-contract.js';
import { oneSignal, type Signal } from '../contracts/signal-contract.js';
import type { Source } from '../contracts/source.js';
import { streamContract, type StreamContract } from '../contracts/stream-contract.js';
import type { Engine } from '../engine.js';
import type { Job } from '../jobs/job.js';
import { entryOptionsOf } from '../jobs/jobs.js';
import {
  checkSignalOptions,
  checkSubmitOptions,
  type SignalOptions,
  type SubmitOptions,
} from '../options/job-options.js';
import {
  type AddOptions,
  checkAddOptions,
  checkScheduleOptions,
  type DebounceOptions,
  type ScheduleOptions,
} from '../options/write-options.js';
import type { EntryOptions } from '../producer/operations.js';
import type { Draft } from '../producer/producer.js';
import { encodePublication } from '../pubsub/publisher.js';
import { WriteOrder } from '../redis/write-order.js';
import { debouncingOf } from '../schedules/timed-name.js';
import { outboxRowField, ownTypeOf, ROW_REPEAT } from '../wire/entry.js';
import { sizeOf } from '../wire/fields.js';
import { ownIdField, type StreamKeys } from '../wire/keys.js';
import { dedupeAlias, fieldAlias, outboxScheduleId } from '../wire/outbox-schedule-id.js';
import { lookupOf, newJobId } from './job-ids.js';
import { channelPlace, type RowBody } from './row-body.js';
import type { NewRow, RowInserter } from './row-inserter.js';
import { Transaction, type TransactionHandle } from './transaction.js';

/** Whoever waits for a job looks for it once a second while its row is here, and must not miss its record. */
const MIN_KEEP_MS = 5000;

interface OutboxListener {
  /** A transaction has a new row. */
  onInsert(transactionId: string): void;
  /** A schedule whose id has an alias is about to be inserted for this stream. */
  onAliasedSchedule(keys: StreamKeys): void;
}

/** A stream, and how a row names it. */
type TargetSource = Source & Pick<NewRow, 'target'>;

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
    const checked = checkAddOptions(options, 'Outbox.add');
    await this.write('add', tx, this.sourceOf('add', stream), payload, checked);
  }

  /** `RedisStreams.submit`, once `tx` commits. From then on, a process with this module can follow and cancel the job. */
  async submit<Input = unknown, Result = unknown>(
    tx: TransactionHandle,
    stream: string | StreamContract<Input, unknown, Result>,
    payload: NoInfer<Input>,
    options: SubmitOptions,
  ): Promise<Job<Result>> {
    const checked = checkSubmitOptions(options, 'Outbox.submit');
    const source = this.sourceOf('submit', stream);
    const { group, dedupeKey } = checked;
    const type = ownTypeOf(source.contract);
    const id = checked.id ?? newJobId(dedupeKey && JSON.stringify([type, dedupeKey]));
    const keepFor =
      checked.keepFor === undefined ? undefined : Math.max(checked.keepFor, MIN_KEEP_MS);
    await this.write(
      'submit',
      tx,
      source,
      payload,
      entryOptionsOf(source, { ...checked, id, keepFor }),
      (draft) => ({
        lookup: lookupOf(source.keys, id),
        job: draft.options.job,
      }),
    );
    const expected = checked.id === undefined ? undefined : { group, type };
    return this.engine.jobs.find(source, id, expected) as Job<Result>;
  }

  /** `RedisStreams.schedule`, once `tx` commits. Resolves to an id for `RedisStreams.cancel`. */
  async schedule<Input = unknown>(
    tx: TransactionHandle,
    stream: string | StreamContract<Input, unknown>,
    payload: NoInfer<Input>,
    options: ScheduleOptions & DebounceOptions,
  ): Promise<string> {
    const { when, id, debounce: given, ...rest } = checkScheduleOptions(options, 'Outbox.schedule');
    const source = this.sourceOf('schedule', stream);
    const { keys, contract } = source;
    const name = this.sender + (++this.schedules).toString(16).padStart(12, '0');
    const now = Date.now() + this.engine.runtime.skew;
    const due = 'at' in when ? Math.max(when.at, now) : now + when.delay;
    const own = id === undefined ? undefined : { id, type: ownTypeOf(contract) };
    const debounce = given && debouncingOf(given, contract);
    const field = own ? ownIdField(own.id) : debounce?.timedName.typedName;
    const { scheduleId } = await this.write('schedule', tx, source, payload, rest, (draft) => {
      const { dedupeKey } = draft.options;
      const alias = field ? fieldAlias(field) : dedupeKey && dedupeAlias(dedupeKey);
      if (alias) this.listener.onAliasedSchedule(keys);
      return { scheduleId: outboxScheduleId(name, keys, due, alias), when, own, debounce };
    });
    return id ?? scheduleId!;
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
      const fields = [runtime.cipherOf(channelPlace(target.name)).encryptPayload(message)];
      return this.publications.run(target.name, checked, () =>
        this.insert(transaction, { kind: 'publish', target, body: { fields } }),
      );
    });
  }

  private sourceOf(method: string, stream: unknown): TargetSource {
    const target = streamContract(stream, `Outbox.${method}: the stream`);
    return { ...this.engine.runtime.sourceOf(target), target };
  }

  /** `extrasOf` gives what the row's kind adds to its body. Resolves to that body. */
  private async write(
    kind: 'add' | 'submit' | 'schedule',
    tx: TransactionHandle,
    source: TargetSource,
    payload: unknown,
    options: EntryOptions,
    extrasOf?: (draft: Draft) => Partial<RowBody>,
  ): Promise<RowBody> {
    const { runtime, producer } = this.engine;
    return Transaction.use(tx, `Outbox.${kind}`, (transaction) =>
      producer.prepare(`outbox.${kind}`, source, payload, options, async (draft) => {
        const { key, ttl, dedupeKey, dedupeFor } = draft.options;
        // A hash, since a key may be too long for an index.
        const orderingKey =
          key && hash('sha256', JSON.stringify([source.keys.stream, key]), 'base64url');
        const row = outboxRowField(source.contract);
        const hasRoom =
          draft.bytes + sizeOf([...row, ROW_REPEAT]) <= runtime.settings.maxMessageBytes;
        const fields = hasRoom ? [...draft.fields, ...row] : draft.fields;
        const body = { fields, ttl, dedupeKey, dedupeFor, ...extrasOf?.(draft) };
        await this.insert(transaction, { kind, target: source.target, orderingKey, body });
        return body;
      }),
    );
  }

  private async insert(transaction: Transaction, row: NewRow): Promise<void> {
    await this.inserter.insert(transaction, row);
    this.listener.onInsert(await transaction.id);
  }
}
