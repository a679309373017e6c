import type { When, WriteOptions } from '../options/write-options.js';
import type { RelayedOperation } from '../streams/relay-writer.js';
import { markRowAsRepeat } from '../wire/entry.js';
import type { Written } from '../wire/fields.js';

/** What a row says beside its target. A publication or a signal has one field, its payload. */
export interface RowBody extends Pick<WriteOptions, 'ttl' | 'dedupeKey' | 'dedupeFor'> {
  readonly fields: readonly Written[];
  readonly scheduleId?: string | undefined;
  readonly when?: When | undefined;
  readonly signal?: { readonly name: string; readonly keepFor: number } | undefined;
}

type StoredField = string | { readonly base64: string };

/** JSON in a `text` column, since `jsonb` refuses `\u0000`. */
export function encodeBody(body: RowBody): string {
  const fields = body.fields.map((field): StoredField =>
    typeof field === 'string' ? field : { base64: field.toString('base64') },
  );
  return JSON.stringify({ ...body, fields });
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

/** `delay` and `ttl` count from the call, which was `age` ms ago. A schedule's `ttl` counts from its due time. */
export function operationOf(body: RowBody, age: number): RelayedOperation {
  const { fields, scheduleId, when, ttl, signal } = body;
  if (signal) return { kind: 'signal', ...signal, payload: fields[0]! };
  if (!when)
    return { kind: 'add', fields, options: ttl === undefined ? body : { ...body, ttl: ttl - age } };
  return {
    kind: 'schedule',
    fields,
    options: body,
    scheduleId: scheduleId!,
    age,
    when: 'at' in when ? when : { delay: when.delay - age },
  };
}
