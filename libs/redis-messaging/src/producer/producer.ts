import { randomBytes } from 'node:crypto';
import { andThen, type Eventually } from '../async/eventually.js';
import { validate } from '../contracts/schema.js';
import { type Signal, storedNameOf } from '../contracts/signal-contract.js';
import type { Source } from '../contracts/source.js';
import { invalidPayload } from '../errors.js';
import type { WriteOptions } from '../options/write-options.js';
import { headers as checkHeaders, keyText } from '../options/write-options.js';
import { WriteBatcher } from '../redis/write-batcher.js';
import { WriteOrder } from '../redis/write-order.js';
import type { Retention } from '../retention/retention.js';
import type { Runtime } from '../runtime.js';
import { ADD } from '../store/scripts/add.js';
import type { WriteOperation } from '../telemetry-hooks.js';
import {
  asRead,
  canCarryHeaders,
  decodeEntry,
  encodeEntry,
  EntryFormat,
  type Headers,
} from '../wire/entry.js';
import { describeFailure } from '../wire/failure.js';
import { sizeOf } from '../wire/fields.js';
import type { StreamKeys } from '../wire/keys.js';
import { parseJson } from '../wire/parse-json.js';
import { stringifyJson, tooLarge } from '../wire/stringify-json.js';
import { addArguments, type EncodedEntry, type EntryOptions } from './add-arguments.js';

/** An entry that is encoded and has passed its schema. */
export interface Draft extends EncodedEntry {
  readonly bytes: number;
}

/** How long TCP may go on trying to deliver what an abandoned socket was given. */
const MAX_TCP_RETRANSMIT_MS = 16 * 60_000;
/** Redis takes about as long over an entry as we do, so it starts on these while we encode more. */
const HEAD_START = 64;
/** What `_expires` adds to an entry, which must still fit when the handler reads it. */
const EXPIRY_BYTES = 21;
/** The same for a request's caller, or a child's place. */
const JOB_BYTES = 64;

/** Adds entries. Each stream has its own batcher while it is being written to. */
export class Producer {
  private readonly id: string = randomBytes(9).toString('base64url');
  private readonly batchers = new Map<string, WriteBatcher<Draft, string>>();
  private readonly order: WriteOrder;

  constructor(
    private readonly runtime: Runtime,
    private readonly retention: Retention,
  ) {
    this.order = new WriteOrder(runtime.writes, runtime.settings.sendTimeout);
  }

  add(source: Source, payload: unknown, options: WriteOptions): Promise<string> {
    return this.prepare('add', source, payload, options, (draft) => this.write(source.keys, draft));
  }

  /** Resolves to the list's length, as text. */
  push(source: Source, payload: unknown): Promise<string> {
    return this.prepare('push', source, payload, {}, async (draft) => {
      const length = await this.write(source.keys, draft);
      this.runtime.recorder?.pushed(source, draft.fields);
      return length;
    });
  }

  /** Encodes and checks a message, and hands it to `next` after those of all earlier calls. */
  prepare(
    operation: WriteOperation,
    source: Source,
    payload: unknown,
    given: EntryOptions,
    next: (draft: Draft) => Promise<string>,
  ): Promise<string> {
    const { telemetry } = this.runtime;
    const options = this.withSharedHeaders(source, given);
    const write = (headers: Headers | undefined): Promise<string> =>
      this.order.run(source.keys.stream, this.draft(source, payload, options, headers), next);
    return telemetry
      ? telemetry.write(operation, source, options.headers, write)
      : write(options.headers);
  }

  /** `prepare`, for a signal. One with no payload has `null`, which a timeout doesn't give. */
  prepareSignal(
    operation: WriteOperation,
    signal: Signal,
    payload: unknown,
    keepFor: number | undefined,
    next: (source: Source, draft: Draft) => Promise<string>,
  ): Promise<string> {
    const { telemetry, settings } = this.runtime;
    const source = this.runtime.sourceOf(signal.source);
    const write = (): Promise<string> => {
      const json = stringifyJson(payload ?? null, settings.maxMessageBytes);
      const bytes = Buffer.byteLength(json);
      if (bytes > settings.maxMessageBytes) throw tooLarge('signal', settings.maxMessageBytes);
      const draft = {
        fields: [json],
        bytes,
        options: {},
        signal: { name: storedNameOf(signal), keepFor: keepFor ?? signal.keepFor },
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

  write(keys: StreamKeys, draft: Draft): Promise<string> {
    return (this.batchers.get(keys.stream) ?? this.openBatcher(keys)).push(draft, draft.bytes);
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
    const { key, ttl, job, priority } = options;
    if (contract.key && key === undefined)
      return this.draftWithKey(source, payload, options, headers);
    const fields = encodeEntry({ payload, key, headers, job, priority }, contract, maxMessageBytes);
    const draft = {
      fields,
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
    const job = options.job?.terms
      ? { ...options.job, terms: { ...options.job.terms, key } }
      : options.job;
    return this.draft(source, payload, { ...options, key, job }, headers);
  }

  private openBatcher(keys: StreamKeys): WriteBatcher<Draft, string> {
    const { server, settings, writes } = this.runtime;
    const batcher: WriteBatcher<Draft, string> = new WriteBatcher(
      {
        action: `${keys.list ? 'push' : 'add'} to "${keys.name}"`,
        server,
        connection: () => server.writerFor(keys.stream),
        send: (drafts, batch) => this.send(keys, drafts, batch),
        writes,
        headStart: HEAD_START,
        unused: () => void this.batchers.delete(keys.stream),
      },
      settings.sendTimeout,
    );
    this.batchers.set(keys.stream, batcher);
    return batcher;
  }

  private async send(keys: StreamKeys, drafts: Draft[], batch: number): Promise<string[]> {
    const { server, settings } = this.runtime;
    const head = [batch, settings.sendTimeout + MAX_TCP_RETRANSMIT_MS] as const;
    const receipt = await server.write<string>(
      ADD,
      ...addArguments(keys, keys.receipt(this.id), head, drafts, this.runtime.skew),
    );
    const bytes = drafts.reduce((sum, draft) => sum + draft.bytes, 0);
    this.retention.noteAdd(keys, bytes);
    return receipt.split(' ').slice(1);
  }
}

/** An order's id is the natural `dedupeKey` of each of its events. The default type keeps those from before there were types. */
function withOwnDedupeKey({ type, defaultType }: EntryFormat, options: EntryOptions): EntryOptions {
  if (options.dedupeKey === undefined || type === undefined || type === defaultType) return options;
  return { ...options, dedupeKey: JSON.stringify([type, options.dedupeKey]) };
}
