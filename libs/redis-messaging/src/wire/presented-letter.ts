import { type DeadLetterReason, readLetter } from '../wire/dead-letter.js';
import { type EntryFormat, type Envelope, inspectEntry } from '../wire/entry.js';
import type { Failure } from '../wire/failure.js';
import type { Fields } from '../wire/fields.js';
import { timeOf } from '../wire/ids.js';

/** A message that a group gave up on. */
export abstract class DeadLetter<Payload = unknown> {
  /** The letter's own id, for `redrive`, `discard` and paging. */
  abstract readonly id: string;
  /** The id that handlers saw as `ctx.id`. */
  abstract readonly messageId: string;
  abstract readonly group: string;
  abstract readonly reason: DeadLetterReason;
  abstract readonly error: Failure;
  /** How many times it ran. */
  abstract readonly attempts: number;
  abstract readonly failedAt: Date;
  /** As it was sent, before any schema. Unparsed where it can't be read, and `undefined` if trimmed. */
  abstract readonly payload: Payload;
}

/** Splits a stored letter into what users see of it and the envelope of its message. */
export function presentLetter(
  id: string,
  stored: Fields,
  format: EntryFormat,
  maxBytes: number,
): [letter: DeadLetter, envelope: Envelope] {
  const { fields, messageId, group, reason, error, attempts } = readLetter(stored);
  const envelope =
    reason === 'trimmed' ? { payload: undefined } : inspectEntry(fields, format, maxBytes);
  const { payload } = envelope;
  return [
    { id, messageId, group, reason, error, attempts, failedAt: timeOf(id), payload },
    envelope,
  ];
}
