import { hash } from 'node:crypto';
import type { StreamKeys } from './keys.js';

/**
 * `o`, the sender and its count. Then, unless an older release made it, a hash of the stream, the due
 * time, and any alias: `k` with a hash of what its repeats share.
 */
const FORMAT = /^o[\da-f]{24}(?:([\da-f]{6})([\da-f]{1,12})(k[\da-f]{16})?)?$/;

/** How long after a message is due Redis remembers that its row has left the outbox. */
export const ARRIVAL_KEPT_MS = 3_600_000;

/** What a process that can't see the outbox needs to know to cancel a message. */
export interface OutboxSchedule {
  readonly arrivalKey: string;
  /** The alias of its `dedupeKey`, its `debounceKey` or its own id, if it has one. */
  readonly alias: string | undefined;
  /** 0 if the id has none. */
  readonly due: number;
}

/**
 * The id of a message that is scheduled through the outbox.
 *
 * @param name Twelve hexadecimal digits for the sender, and twelve for its count. Messages of one
 * time go by their ids, so the count keeps a sender's messages in order.
 */
export function outboxScheduleId(
  name: string,
  keys: StreamKeys,
  due: number,
  alias: string = '',
): string {
  return `o${name}${hashOf(keys)}${due.toString(16)}${alias}`;
}

/** Reads the id of a message that was scheduled through the outbox for this stream. */
export function readOutboxScheduleId(keys: StreamKeys, id: string): OutboxSchedule | undefined {
  const [match, stream, due = '0', alias] = FORMAT.exec(id) ?? [];
  if (!match || (stream !== undefined && stream !== hashOf(keys))) return undefined;
  return {
    arrivalKey: `${keys.scheduled}:${id}`,
    alias,
    due: Number.parseInt(due, 16),
  };
}

/** The key that holds a copy of a schedule's dedupe key. */
export function aliasKey(keys: StreamKeys, alias: string): string {
  return `${keys.scheduled}:${alias}`;
}

/** A name for a `dedupeKey` that is short enough to go into an id. */
export function dedupeAlias(dedupeKey: string): string {
  return `k${hash('sha256', dedupeKey).slice(0, 16)}`;
}

/** The same for a field of the scheduled entries, which names an own id or a `debounceKey`. */
export function fieldAlias(field: string): string {
  return dedupeAlias(`\0${field}`);
}

function hashOf(keys: StreamKeys): string {
  return hash('sha256', keys.stream).slice(0, 6);
}
