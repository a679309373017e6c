import { randomUUID } from 'node:crypto';
import { invalidMessage, invalidPayload } from '../errors.js';
import { type Codec, decodeWith, encodeWith } from './codec.js';
import { ENTRIES } from './constants.generated.js';
import { type Fields, lengthOf, pairsOf, sizeOf, valueIn, type Written } from './fields.js';
import type { JobMark } from './job.js';
import { decodeMessage, encodeMessage, textOrBytes } from './message.js';
import { parseJson } from './parse-json.js';
import { formatPath } from './payload-errors.js';
import { isRecord } from './record.js';
import { stringifyJson } from './stringify-json.js';

export type Priority = 'high' | 'normal' | 'low';

export type Headers = Readonly<Record<string, string>>;

/** What an entry says. */
export interface Envelope {
  readonly payload: unknown;
  readonly key?: string | undefined;
  readonly tenant?: string | undefined;
  readonly headers?: Headers | undefined;
  /** In epoch milliseconds. Redis's clock sets it, so it is read here but never written. */
  readonly expiresAt?: number | undefined;
  readonly job?: JobMark | undefined;
  readonly priority?: Priority | undefined;
  readonly type?: string | undefined;
}

/** An entry, as `replay` gives it. */
export interface StreamEntry<Payload = unknown> {
  readonly id: string;
  readonly payload: Payload;
  readonly key: string | undefined;
  /** Set if the sender gave one. */
  readonly tenant?: string;
  readonly headers: Headers;
  /** Its kind of event, on a stream that has several. */
  readonly type?: string;
}

/** How a stream's entries hold their payload. With nothing set, it is JSON in `_payload`. */
export interface EntryFormat {
  readonly kind?: 'stream' | 'queue';
  readonly field?: string;
  readonly format?: 'json' | 'fields';
  readonly codec?: Codec;
  /** `false` writes entries in the clear, even if the app encrypts. */
  readonly encrypt?: boolean;
  /** Set where entries have types: the field that holds each one's. */
  readonly typeField?: string;
  readonly defaultType?: string;
  /** The type of the entries that are written. */
  readonly type?: string | undefined;
}

const PAYLOAD = '_payload';
export const HEADERS = '_headers';
const KEY = '_key';
const TENANT: string = ENTRIES.TENANT;
const EXPIRES = '_expires';
const PRIORITY = '_priority';
const OUTBOX_ROW = '_outbox.row';
/** Follows the id of a row that may have been sent before. */
export const ROW_REPEAT = ' replay';
export const TYPE = '_type';
export const JOB_GROUP: string = ENTRIES.JOB_GROUP;
export const JOB_HELD_KEYS: string = ENTRIES.JOB_HELD_KEYS;
export const JOB_PARENT = '_job.parent';
export const JOB_REQUEST: string = ENTRIES.JOB_REQUEST;
/** The one field of a queue's entry, which holds the job as it was in the list. */
export const JOB: string = ENTRIES.QUEUE_JOB;
export const ENVELOPE_FIELDS: readonly string[] = [
  HEADERS,
  KEY,
  TENANT,
  EXPIRES,
  PRIORITY,
  OUTBOX_ROW,
  JOB_GROUP,
  JOB_HELD_KEYS,
  JOB_PARENT,
  JOB_REQUEST,
];
const MAX_FLAT_FIELDS = 1000;

/** The fields as a handler will read them. Bytes that are UTF-8 come back from Redis as text. */
export function asRead(fields: Fields): Fields {
  return fields.map(textOrBytes);
}

export function encodeEntry(
  {
    payload,
    key,
    tenant,
    headers,
    job,
    priority,
  }: Omit<Envelope, 'job' | 'type'> & {
    readonly job?: Pick<JobMark, 'group' | 'heldKeys'> | undefined;
  },
  { kind, field = PAYLOAD, format, codec, typeField, type }: EntryFormat,
  maxBytes: number,
): Written[] {
  if (kind === 'queue')
    return [JOB, codec ? encodeWith(codec, payload) : encodeMessage(payload, maxBytes)];
  const fields =
    format === 'fields'
      ? flatten(payload, maxBytes)
      : [field, codec ? encodeWith(codec, payload) : stringifyJson(payload, maxBytes)];
  if (typeField) addType(fields, typeField, type);
  if (headers !== undefined) fields.push(HEADERS, JSON.stringify(headers));
  if (key !== undefined) fields.push(KEY, key);
  if (tenant !== undefined) fields.push(TENANT, tenant);
  if (priority && priority !== 'normal') fields.push(PRIORITY, priority);
  if (job) fields.push(JOB_GROUP, job.group);
  if (job?.heldKeys) fields.push(JOB_HELD_KEYS, job.heldKeys);
  return fields;
}

/** Throws an `INVALID_MESSAGE` error where the entry has no single, certain reading. */
export function decodeEntry(fields: Fields, how: EntryFormat, maxBytes: number): Envelope {
  const envelope = decodeUntyped(fields, how, maxBytes);
  if (fields.length === 2 && !how.typeField) return envelope;
  const type = typeIn(fields, how);
  return type === undefined ? envelope : { ...envelope, type };
}

/** The type of the entries that a contract writes, unless it is the stream's default. */
export function ownTypeOf({ type, defaultType }: EntryFormat): string | undefined {
  return type === defaultType ? undefined : type;
}

/** This and the functions below read no payload. */
export function typeIn(
  fields: Fields,
  { typeField = TYPE, defaultType }: EntryFormat,
): string | undefined {
  return valueIn(fields, typeField) || defaultType;
}

export function keyIn(fields: Fields): string | undefined {
  return valueIn(fields, KEY);
}

/** The key that an ordered group goes by, which is in the field `by` if the entry has that. */
export function orderedKeyIn(fields: Fields, by: string): string | undefined {
  return valueIn(fields, by) || keyIn(fields) || undefined;
}

/** The random id of the outbox row that an entry was sent from. */
export function outboxRowIn(fields: Fields): string | undefined {
  return valueIn(fields, OUTBOX_ROW)?.replace(ROW_REPEAT, '');
}

/** Whether the entry's row may have been sent before, by a database that was then restored. */
export function isRepeatedRow(fields: Fields): boolean {
  return valueIn(fields, OUTBOX_ROW)?.endsWith(ROW_REPEAT) === true;
}

export function markRowAsRepeat(fields: readonly Written[]): Written[] {
  return fields.map((each, at) =>
    at % 2 === 1 && fields[at - 1] === OUTBOX_ROW ? String(each) + ROW_REPEAT : each,
  );
}

/** The field that gives a new outbox row its id. An entry in another program's format has none. */
export function outboxRowField(how: EntryFormat): Written[] {
  return canCarryHeaders(how) ? [OUTBOX_ROW, randomUUID()] : [];
}

export function isJobOf(group: string, fields: Fields): boolean {
  return valueIn(fields, JOB_GROUP) === group;
}

/**
 * A list job has no envelope. An entry in another program's format gets no field that its sender
 * didn't ask for, since its reader may take every field as data.
 */
export function canCarryHeaders({ kind, field, format }: EntryFormat, own?: Headers): boolean {
  return kind !== 'queue' && (own !== undefined || (!field && format !== 'fields'));
}

function addType(fields: Written[], typeField: string, type: string | undefined): void {
  if (type === undefined) {
    throw invalidPayload(
      'The stream has several types. Send one of them, as in Contract.types.paid.',
    );
  }
  const own = valueIn(fields, typeField);
  if (own === undefined) fields.push(typeField, type);
  else if (own !== type)
    throw invalidPayload(`${formatPath('payload', [typeField])} must be its type, "${type}".`);
}

function decodeUntyped(fields: Fields, how: EntryFormat, maxBytes: number): Envelope {
  if (lengthOf(fields) * 3 > maxBytes && sizeOf(fields) > maxBytes) {
    throw invalidMessage(
      `The entry has ${sizeOf(fields)} bytes, over maxMessageBytes (${maxBytes}).`,
    );
  }
  const { field = PAYLOAD, format, codec } = how;
  if (fields.length === 2 && format !== 'fields') {
    const name = fields[0];
    const value = fields[1]!;
    if (name === field) return { payload: readPayload(field, value, codec) };
    if (name === JOB) return { payload: codec ? decodeWith(codec, value) : decodeMessage(value) };
  }

  const named = readFields(fields);
  // Among flat fields, one that another program named for the type is part of the payload too.
  if (how.typeField && (how.typeField === TYPE || (format !== 'fields' && named.has(field))))
    named.delete(how.typeField);
  if (format === 'fields') return { ...takeEnvelope(named), payload: Object.fromEntries(named) };
  const body = take(named, field);
  if (body === undefined) {
    if (how.field || codec) throw invalidMessage(`The entry has no field "${field}".`);
    return { payload: Object.fromEntries(named) };
  }
  const { key, tenant, headers: own, expiresAt, job, priority } = takeEnvelope(named);
  // Fields that another program put beside the payload count as headers, so that none is lost.
  const headers =
    named.size === 0 ? (own ?? {}) : ({ ...Object.fromEntries(named), ...own } as Headers);
  const payload = readPayload(field, body, codec);
  return { key, tenant, headers, expiresAt, job, priority, payload };
}

/** An entry for a person to inspect. One that can't be read is shown unparsed. */
export function inspectEntry(fields: Fields, how: EntryFormat, maxBytes: number): Envelope {
  try {
    return decodeEntry(fields, how, maxBytes);
  } catch {
    const named = new Map(
      pairsOf(fields).map(([name, value]): [string, Written] => [name.toString(), value]),
    );
    const body = named.get(how.field ?? PAYLOAD) ?? named.get(JOB);
    return { payload: body ?? Object.fromEntries(named), type: typeIn(fields, how) };
  }
}

export function presentEntry(
  id: string,
  { payload, key, tenant, headers = {}, type }: Envelope,
): StreamEntry {
  return {
    id,
    payload,
    key,
    ...(tenant && { tenant }),
    headers,
    ...(type !== undefined && { type }),
  };
}

function flatten(payload: unknown, maxBytes: number): Written[] {
  const members = isRecord(payload)
    ? Object.entries(payload).filter(([, value]) => value !== undefined)
    : [];
  if (members.length === 0 || members.length > MAX_FLAT_FIELDS) {
    throw invalidPayload(
      `With format 'fields', the payload must be an object of 1 to ${MAX_FLAT_FIELDS} fields.`,
    );
  }
  return members.flatMap(([name, value]) => {
    const path = formatPath('payload', [name]);
    if (name === PAYLOAD || ENVELOPE_FIELDS.includes(name)) {
      throw invalidPayload(`${path} has a name that the entry format reserves. Rename it.`);
    }
    if (Buffer.isBuffer(value) && name.isWellFormed()) return [name, Buffer.from(value)];
    const plain: unknown = JSON.parse(stringifyJson(value, maxBytes, path));
    if (typeof plain !== 'object' && `${name} ${plain as string}`.isWellFormed())
      return [name, `${plain as string}`];
    throw invalidPayload(
      `With format 'fields', ${path} must be text, a number, a boolean or a Date.`,
    );
  });
}

function readFields(fields: Fields): Map<string, Written> {
  const named = new Map<string, Written>();
  for (let at = 0; at + 1 < fields.length; at += 2)
    named.set(readText("A field's name", fields[at]!), fields[at + 1]!);
  if (named.size * 2 === fields.length) return named;
  throw invalidMessage('The entry has two fields of one name, so its value is ambiguous.');
}

function take(named: Map<string, Written>, name: string): Written | undefined {
  const value = named.get(name);
  if (value !== undefined) named.delete(name);
  return value;
}

function takeEnvelope(named: Map<string, Written>): Omit<Envelope, 'payload'> {
  const [key, headers, expires] = [take(named, KEY), take(named, HEADERS), take(named, EXPIRES)];
  const tenant = take(named, TENANT);
  named.delete(OUTBOX_ROW);
  return {
    key: key === undefined ? key : readText(KEY, key),
    tenant: tenant === undefined ? tenant : readText(TENANT, tenant),
    headers: headers === undefined ? headers : readHeaders(headers),
    expiresAt: expires === undefined ? expires : readExpiry(expires),
    priority: takePriority(named),
    job: named.has(JOB_GROUP) ? takeJobMark(named) : undefined,
  };
}

/** Any other value is another program's own data. */
function takePriority(named: Map<string, Written>): Priority | undefined {
  const value = named.get(PRIORITY);
  return value === 'high' || value === 'low' ? (take(named, PRIORITY) as Priority) : undefined;
}

function takeJobMark(named: Map<string, Written>): JobMark {
  return {
    group: readText(JOB_GROUP, take(named, JOB_GROUP)!),
    request: take(named, JOB_REQUEST)?.toString(),
    parent: take(named, JOB_PARENT)?.toString(),
    heldKeys: take(named, JOB_HELD_KEYS)?.toString(),
  };
}

function readPayload(field: string, value: Written, codec: Codec | undefined): unknown {
  return codec ? decodeWith(codec, value) : readJson(field, value);
}

function readText(what: string, value: Written): string {
  if (typeof value === 'string') return value;
  throw invalidMessage(`${what} is not UTF-8 text.`);
}

function readJson(field: string, value: Written): unknown {
  const text = readText(field, value);
  try {
    return parseJson(text);
  } catch {
    // The parser's own message quotes the payload, which doesn't belong in a log.
    throw invalidMessage(`${field} is not valid JSON.`);
  }
}

function readHeaders(value: Written): Headers {
  const headers = readJson(HEADERS, value);
  if (!isRecord(headers)) throw invalidMessage(`${HEADERS} is not a JSON object.`);
  // Handlers are promised text, and another program may have written any JSON.
  for (const name in headers) {
    if (typeof headers[name] !== 'string') headers[name] = stringifyJson(headers[name], Infinity);
  }
  return headers as Headers;
}

/** Seconds would read as a time in 1970, and the message would be dropped unrun. */
function readExpiry(value: Written): number {
  if (/^\d{12,16}$/.test(value.toString())) return Number(value.toString());
  throw invalidMessage(`${EXPIRES} is not a time in epoch milliseconds.`);
}
