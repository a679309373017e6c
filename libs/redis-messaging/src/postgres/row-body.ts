import { performance } from 'node:perf_hooks';
import type { Place } from '../encryption/cipher.js';
import type { When, WriteOptions } from '../options/write-options.js';
import type { JobOptions, OwnScheduleId } from '../producer/operations.js';
import type { Debouncing } from '../schedules/timed-name.js';
import type { RelayedOperation } from '../streams/relay-writer.js';
import { markRowAsRepeat } from '../wire/entry.js';
import type { Written } from '../wire/fields.js';
import { type Sql, sql } from './sql.js';

/** What a row says beside its target. A publication or a signal has one field, its payload. */
export interface RowBody extends Pick<WriteOptions, 'ttl' | 'dedupeKey' | 'dedupeFor'> {
  readonly fields: readonly Written[];
  /** These three are for a job. See `lookupOf`. */
  readonly lookup?: string | undefined;
  readonly job?: JobOptions | undefined;
  readonly isCancelled?: boolean | undefined;
  /** These four are for a schedule. */
  readonly scheduleId?: string | undefined;
  readonly when?: When | undefined;
  readonly own?: OwnScheduleId | undefined;
  readonly debounce?: Debouncing | undefined;
  readonly signal?: { readonly name: string; readonly keepFor: number } | undefined;
}

/** The stored body of a job, once it has been cancelled. */
export const CANCELLED_BODY: Sql = sql`regexp_replace(body, '(,"isCancelled":true)?}$', ',"isCancelled":true}')`;

/** How the stored body of a job starts. */
export function bodyStartOf(lookup: string): string {
  return `{"lookup":"${lookup}`;
}

type StoredField = string | { readonly base64: string };

/** JSON in a `text` column, since `jsonb` refuses `\u0000`. */
export function encodeBody(body: RowBody): string {
  const fields = body.fields.map((field): StoredField =>
    typeof field === 'string' ? field : { base64: field.toString('base64') },
  );
  return JSON.stringify({ lookup: body.lookup, ...body, fields });
}

export function decodeBody(text: string): RowBody {
  const body = JSON.parse(text) as { fields: (StoredField | Buffer)[] };
  for (const [index, field] of body.fields.entries()) {
    if (typeof field !== 'string')
      body.fields[index] = Buffer.from((field as { base64: string }).base64, 'base64');
  }
  return body as RowBody;
}

/** `undefined` for a body that this package didn't write. */
export function tryDecodeBody(text: string): RowBody | undefined {
  try {
    const body = decodeBody(text);
    const { length } = body.fields;
    return (body.signal ? length === 1 : length > 0 && length % 2 === 0) ? body : undefined;
  } catch {
    return undefined;
  }
}

export function asRepeat(body: RowBody): RowBody {
  return { ...body, fields: markRowAsRepeat(body.fields) };
}

/**
 * `delay` and `ttl` count from the call, which was `age` ms ago, at `time`. A schedule's `ttl` counts
 * from its due time.
 */
export function operationOf(body: RowBody, age: number, time: string): RelayedOperation {
  const { fields, job, isCancelled, scheduleId = '', when, own, debounce, ttl, signal } = body;
  if (signal) return { kind: 'signal', ...signal, payload: fields[0]! };
  const writtenAt = performance.now() - age;
  if (!when) {
    const options = ttl === undefined ? body : { ...body, ttl: ttl - age };
    return job
      ? { kind: 'submit', fields, options, writtenAt, isCancelled }
      : { kind: 'add', fields, options };
  }
  const left = 'at' in when ? when : { delay: when.delay - age };
  const schedule = { fields, options: body, scheduleId, writtenAt, when: left };
  return debounce
    ? { kind: 'debounce', ...schedule, ...debounce, rowTime: time }
    : { kind: 'schedule', ...schedule, own };
}

/** What a publication is bound to while it is encrypted in its row. */
export function channelPlace(channel: string): Place {
  return `channel ${channel}`;
}
