import { hash } from 'node:crypto';
import type { StreamKeys } from './keys.js';

/** `o`, the sender and its count. Then, unless an older release made it, a hash of the stream and the due time. */
const FORMAT = /^o[\da-f]{24}(?:([\da-f]{6})([\da-f]{1,12}))?$/;

/** How long after a message is due Redis remembers that its row has left the outbox. */
export const ARRIVAL_KEPT_MS = 3_600_000;

/**
 * The id of a message that is scheduled through the outbox. It holds the stream and the due time,
 * so that a process which can't see the outbox can tell whether the message may have been sent.
 *
 * @param sender Twelve hexadecimal digits.
 * @param count Messages of one time go by their ids, so this keeps a sender's messages in order.
 */
export function outboxScheduleId(
  sender: string,
  count: number,
  keys: StreamKeys,
  due: number,
): string {
  return `o${sender}${count.toString(16).padStart(12, '0')}${hashOf(keys)}${due.toString(16)}`;
}

/** Reads the id of a message that was scheduled through the outbox for this stream. `due` is 0 if the id has none. */
export function readOutboxScheduleId(
  keys: StreamKeys,
  id: string,
): { arrivalKey: string; due: number } | undefined {
  const [match, stream, due = '0'] = FORMAT.exec(id) ?? [];
  if (!match || (stream !== undefined && stream !== hashOf(keys))) return undefined;
  return { arrivalKey: `${keys.scheduled}:${id}`, due: Number.parseInt(due, 16) };
}

function hashOf(keys: StreamKeys): string {
  return hash('sha256', keys.stream).slice(0, 6);
}
