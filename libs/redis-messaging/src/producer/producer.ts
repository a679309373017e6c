import { randomBytes } from 'node:crypto';
import { andThen, type Eventually } from '../async/eventually.js';
import { validate } from '../contracts/schema.js';
import { type Signal, storedNameOf } from '../contracts/signal-contract.js';
import type { Source } from '../contracts/source.js';
import { invalidPayload } from '../errors.js';
import { headers as checkHeaders, keyText, type WriteOptions } from '../options/write-options.js';
import { type CallError, isRefusal } from '../redis/call-error.js';
import { SEND, SEND_WHEN_FULL } from '../redis/scripts.generated.js';
import type { Script } from '../redis/script.js';
import { WriteBatcher } from '../redis/write-batcher.js';
import { WriteOrder } from '../redis/write-order.js';
import type { Retention } from '../retention/retention.js';
import type { Runtime } from '../runtime.js';
import type { WriteOperation } from '../telemetry-hooks.js';
import {
  asRead,
  canCarryHeaders,
  decodeEntry,
  encodeEntry,
  EntryFormat,
  type Headers,
  ownTypeOf,
} from '../wire/entry.js';
import { describeFailure } from '../wire/failure.js';
import { sizeOf } from '../wire/fields.js';
import type { StreamKeys } from '../wire/keys.js';
import { parseJson } from '../wire/parse-json.js';
import { stringifyJson, tooLarge } from '../wire/stringify-json.js';
import {
  type AddOperation,
  type EntryOptions,
  type Operation,
  readResults,
  type Result,
  type Results,
  type SignalOperation,
} from './operations.js';
import { SendArguments } from './send-arguments.js';

type Sized<T> = T & { readonly bytes: number };

/** An entry as it is stored, which has passed its schema. As it stands, it is a plain `add`. Its `bytes` are those in the clear. */
export type Draft = Sized<AddOperation>;
export type SignalDraft = Sized<SignalOperation>;

type Batcher = WriteBatcher<Sized<Operation>, Result>;

/** How long TCP may go on trying to deliver what an abandoned socket was given. */
const MAX_TCP_RETRANSMIT_MS = 16 * 60_000;
/** Redis takes about as long over an entry as we do, so it starts on these while we encode more. */
const HEAD_START = 64;
/** What `_expires` adds to an entry, which must still fit when the handler reads it. */
const EXPIRY_BYTES = 21;
/** The same for a request's caller, or a child's place. */
const JOB_BYTES = 64;
/** Keeps the place of an operation that a full Redis refuses. */
const NO_ENTRY: AddOperation = { kind: 'add', fields: [], options: {} };

/** Sends operations to streams and queues. Each has its own batcher while it is being written to. */
export class Producer {
  private readonly id: string = randomBytes(9).toString('base64url');
  private readonly batchers = new Map<string, Batcher>();
  private readonly signalSources = new WeakMap<Signal['source'], Source>();
  private readonly order: WriteOrder;

  constructor(
    private readonly runtime: Runtime,
    private readonly retention: Retention,
  ) {
    this.order = new WriteOrder(runtime.writes, runtime.settings.sendTimeout);
  }

  add(source: Source, payload: unknown, options: WriteOptions): Promise<string> {
    return this.prepare('add', source, payload, options, (draft) => this.send(source.keys, draft));
  }

  /** Resolves to the list's length. */
  push(source: Source, payload: unknown): Promise<number> {
    return this.prepare('push', source, payload, {}, async (draft) => {
      const length = await this.send(source.keys, { ...draft, kind: 'push' });
      this.runtime.recorder?.pushed(source, draft.fields);
      return length;
    });
  }

  /** Encodes and checks a message, and hands it to `next` after those of all earlier calls. */
  prepare<T>(
    operation: WriteOperation,
    source: Source,
    payload: unknown,
    given: EntryOptions,
    next: (draft: Draft) => Promise<T>,
  ): Promise<T> {
    const { telemetry } = this.runtime;
    const options = this.withSharedHeaders(source, given);
    const write = (headers: Headers | undefined): Promise<T> =>
      this.order.run(source.keys.stream, this.draft(source, payload, options, headers), next);
    return telemetry
      ? telemetry.write(operation, source, options.headers, write)
      : write(options.headers);
  }

  /** `prepare`, for a signal. No payload is sent as `null`, since `undefined` means that a wait timed out. */
  prepareSignal<T>(
    operation: WriteOperation,
    signal: Signal,
    payload: unknown,
    keepFor: number | undefined,
    next: (source: Source, draft: SignalDraft) => Promise<T>,
  ): Promise<T> {
    const { telemetry, settings } = this.runtime;
    const source = this.sourceOf(signal);
    const write = (): Promise<T> => {
      const json = stringifyJson(payload ?? null, settings.maxMessageBytes);
      const bytes = Buffer.byteLength(json);
      if (bytes > settings.maxMessageBytes) throw tooLarge('signal', settings.maxMessageBytes);
      const draft: SignalDraft = {
        kind: 'signal',
        name: storedNameOf(signal),
        payload: this.runtime.cipherOf(source.keys).encrypt(json),
        keepFor: keepFor ?? signal.keepFor,
        bytes,
      };
      const checked = signal.schema && validate(signal.schema, parseJson(json), invalidPayload);
      return this.order.run(source.keys.stream, checked, () => next(source, draft));
    };
    return telemetry ? telemetry.write(operation, source, undefined, write) : write();
  }

  /** Adds the module's `headers`. Call it in the sender's context. */
  withSharedHeaders({ contract }: Source, options: EntryOptions): EntryOptions {
    const { headers: share } = this.runtime.settings;
    if (!share || !canCarryHeaders(contract, options.headers)) return options;
    const shared = checkHeaders(share() ?? {}, 'RedisMessagingModule: the result of "headers"');
    if (Object.values(shared).every((value) => value === undefined)) return options;
    const own = Object.entries(options.headers ?? {}).filter(([, value]) => value !== undefined);
    return { ...options, headers: { ...shared, ...Object.fromEntries(own) } };
  }

  send<T extends Sized<Operation>>(keys: StreamKeys, operation: T): Promise<Results[T['kind']]> {
    const batcher = this.batchers.get(keys.stream) ?? this.openBatcher(keys);
    return batcher.push(operation, operation.bytes) as Promise<Results[T['kind']]>;
  }

  /** The schema checks what the handler will read, and not what the sender gave. */
  draft(
    source: Source,
    payload: unknown,
    options: EntryOptions,
    headers: Headers | undefined,
  ): Eventually<Draft> {
    const { contract } = source;
    const { maxMessageBytes } = this.runtime.settings;
    const { key, tenant, ttl, job, priority } = options;
    if (contract.key && key === undefined)
      return this.draftWithKey(source, payload, options, headers);
    const envelope = { payload, key, tenant, headers, job, priority };
    const fields = encodeEntry(envelope, contract, maxMessageBytes);
    const draft: Draft = {
      kind: 'add',
      fields: this.runtime.cipherOf(source.keys).encryptEntry(fields, contract),
      bytes: sizeOf(fields) + (ttl === undefined ? 0 : EXPIRY_BYTES) + (job ? JOB_BYTES : 0),
      options: withOwnDedupeKey(contract, options),
    };
    if (draft.bytes > maxMessageBytes) {
      // A message that fits only without its trace goes without it.
      if (headers !== options.headers) return this.draft(source, payload, options, options.headers);
      throw tooLarge('message', maxMessageBytes);
    }
    if (!contract.schema) return draft;
    const arriving = decodeEntry(asRead(fields), contract, maxMessageBytes).payload;
    return andThen(validate(contract.schema, arriving, invalidPayload), () => draft);
  }

  private draftWithKey(
    source: Source,
    payload: unknown,
    options: EntryOptions,
    headers: Headers | undefined,
  ): Eventually<Draft> {
    let key: string;
    try {
      key = keyText(source.contract.key!(payload as never), 'its result');
    } catch (error) {
      // The schema tells best what is wrong with the payload.
      return andThen(this.draft(source, payload, { ...options, key: '' }, headers), () => {
        throw invalidPayload(
          `The "key" function of "${source.keys.name}" failed: ${describeFailure(error).message}`,
        );
      });
    }
    const job = options.job?.options
      ? { ...options.job, options: { ...options.job.options, key } }
      : options.job;
    return this.draft(source, payload, { ...options, key, job }, headers);
  }

  /** Works out the keys once for all the signals of a contract. */
  private sourceOf({ source: contract }: Signal): Source {
    let source = this.signalSources.get(contract);
    if (!source) this.signalSources.set(contract, (source = this.runtime.sourceOf(contract)));
    return source;
  }

  private openBatcher(keys: StreamKeys): Batcher {
    const { server, settings, writes } = this.runtime;
    const batcher: Batcher = new WriteBatcher(
      {
        action: `${keys.list ? 'push' : 'add'} to "${keys.name}"`,
        server,
        connection: () => server.writerFor(keys.stream),
        send: (operations, batch) => this.sendBatch(keys, operations, batch),
        writes,
        headStart: HEAD_START,
        unused: () => void this.batchers.delete(keys.stream),
      },
      settings.sendTimeout,
    );
    this.batchers.set(keys.stream, batcher);
    return batcher;
  }

  private async sendBatch(
    source: StreamKeys,
    operations: Sized<Operation>[],
    batch: number,
  ): Promise<(Result | CallError)[]> {
    const { server, settings, skew } = this.runtime;
    const head = [batch, settings.sendTimeout + MAX_TCP_RETRANSMIT_MS] as const;
    const run = (script: Script, sent: readonly Operation[]): Promise<string> => {
      const { keys, args } = new SendArguments(source, source.receipt(this.id), head, sent, skew);
      return server.write(script, keys, args);
    };
    let receipt: string;
    try {
      receipt = await run(SEND, operations);
    } catch (error) {
      if (!isRefusal(error, 'OOM') || !operations.some(({ kind }) => kind === 'signal'))
        throw error;
      const signals = operations.map((each) => (each.kind === 'signal' ? each : NO_ENTRY));
      receipt = await run(SEND_WHEN_FULL, signals);
    }
    const bytes = operations.reduce((sum, operation) => sum + operation.bytes, 0);
    this.retention.noteAdd(source, bytes);
    return readResults(receipt, operations);
  }
}

/**
 * Each event type has its own dedupe keys, since an order's id is the natural key of all its events.
 * The default type uses the plain key, so that keys from before the stream had types still count.
 */
function withOwnDedupeKey(format: EntryFormat, options: EntryOptions): EntryOptions {
  const type = options.dedupeKey === undefined ? undefined : ownTypeOf(format);
  if (type === undefined) return options;
  return { ...options, dedupeKey: JSON.stringify([type, options.dedupeKey]) };
}
