import { describeFailure, type Failure } from './failure.js';
import { bytesOf, type Fields, pairsOf, type Written } from './fields.js';
import { textOrBytes } from './message.js';

/** Why a message was given up. */
export type DeadLetterReason =
  'failed' | 'unrecoverable' | 'invalid' | 'crashed' | 'trimmed' | 'cancelled';

/** A dead letter's fields, split into the original entry and the record of its failure. */
export interface StoredLetter {
  readonly fields: Fields;
  readonly messageId: string;
  readonly group: string;
  readonly reason: DeadLetterReason;
  readonly error: Failure;
  readonly attempts: number;
  /** Its journal, which a redriven message gets back. */
  readonly steps: string;
}

/**
 * The record starts at the last field named `_dlq.id`. Going by position keeps an entry whole
 * even where its own fields start with `_dlq.`.
 */
export function readLetter(stored: Fields): StoredLetter {
  const found = stored.findLastIndex(
    (field, index) => index % 2 === 0 && field.toString() === '_dlq.id',
  );
  const start = found < 0 ? stored.length : found;
  const record = new Map(
    pairsOf(stored.slice(start)).map(([name, value]): [string, Written] => [
      name.toString(),
      value,
    ]),
  );
  const text = (name: string): string => record.get(`_dlq.${name}`)?.toString() ?? '';
  const packed = record.get('_dlq.packed');
  return {
    fields: packed ? unpack(bytesOf(packed)) : stored.slice(0, start),
    messageId: text('id'),
    group: text('group'),
    reason: text('reason') as DeadLetterReason,
    error: readFailure(text('error')),
    attempts: Number(text('attempts')),
    steps: text('steps'),
  };
}

export function readFailure(json: string): Failure {
  // A woken message has the form of a letter, with no error.
  if (json === '') return { name: 'Error', message: '' };
  try {
    return describeFailure(JSON.parse(json));
  } catch {
    return describeFailure(json);
  }
}

/** An entry with too many fields for Lua to copy is stored as `<length>:<bytes>` for each. */
function unpack(packed: Buffer): Fields {
  const fields: Written[] = [];
  for (let offset = 0; offset < packed.length;) {
    const colon = packed.indexOf(':', offset);
    const length = colon < 0 ? NaN : Number(packed.toString('latin1', offset, colon));
    if (!(length >= 0)) break;
    offset = colon + 1 + length;
    fields.push(textOrBytes(packed.subarray(colon + 1, offset)));
  }
  return fields;
}
