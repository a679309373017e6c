import { type DeadLetterReason, readLetter } from '../wire/dead-letter.js';
import { type EntryFormat, type Envelope, inspectEntry, presentEntry } from '../wire/entry.js';
import type { Failure } from '../wire/failure.js';
import type { Fields } from '../wire/fields.js';
import { timeOf } from '../wire/ids.js';
import type { Headers } from './entry.js';
import { type Journal, journalToShow } from './journal.js';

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
  abstract readonly key: string | undefined;
  /** Set if the sender gave one. */
  abstract readonly tenant?: string;
  abstract readonly headers: Headers;
  /** Its kind of event, on a stream that has several. */
  abstract readonly type?: string;
  /** The handler's version under which it began. */
  abstract readonly version: number;
  /** The outcomes of its steps and waits, by name. Those that were undone are left out. */
  abstract readonly steps: Readonly<Record<string, unknown>>;
  /** The steps whose `undo` has run. */
  abstract readonly undone: readonly string[];
  /** The steps whose `undo` has not. */
  abstract readonly notUndone: readonly string[];
}

/** Splits a stored letter into what users see of it and the envelope of its message. */
export function presentLetter(
  id: string,
  stored: Fields,
  format: EntryFormat,
  maxBytes: number,
): [letter: DeadLetter, envelope: Envelope] {
  const { fields, messageId, group, reason, error, attempts, steps } = readLetter(stored);
  const envelope: Envelope =
    reason === 'trimmed' ? { payload: undefined } : inspectEntry(fields, format, maxBytes);
  const { id: _id, ...contents } = presentEntry(id, envelope);
  const failedAt = timeOf(id);
  return [
    {
      id,
      messageId,
      group,
      reason,
      error,
      attempts,
      failedAt,
      ...contents,
      ...stepsIn(steps),
    },
    envelope,
  ];
}

/** `undefined` if the journal doesn't say, as before the message's first step. */
export function storedVersionOf({ version, steps, triedVersion }: Journal): number | undefined {
  return version ?? (steps.size > 0 ? 1 : triedVersion);
}

function stepsIn(lines: string): Pick<DeadLetter, 'version' | 'steps' | 'undone' | 'notUndone'> {
  const journal = journalToShow(lines);
  const namesOf = (isDone: boolean): string[] => journal.undoable(isDone).map(({ name }) => name);
  return {
    version: storedVersionOf(journal) ?? 1,
    steps: journal.results(),
    undone: namesOf(true),
    notUndone: namesOf(false),
  };
}
