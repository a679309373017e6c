import { MissingKeyError } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import type { Failed } from './outcome.js';

const LONGEST_WAIT_MS = 3_600_000;
const SHORTEST_DELAY_MS = 1000;
export const LONGEST_KEY_DELAY_MS = 60_000;

/**
 * The outcome of a message that is encrypted with a key that this process lacks. Another process
 * may have the key, or a deploy may add it, so the message is retried for an hour at no cost in
 * attempts.
 */
export function keyWaitOutcomeOf(
  error: MissingKeyError,
  { failures, keyWaitSince }: Pick<Delivery, 'failures' | 'keyWaitSince'>,
  now: number,
): Failed {
  const since = keyWaitSince ?? Math.floor(now);
  const waited = now - since;
  if (waited < LONGEST_WAIT_MS) {
    const delay = Math.min(Math.max(waited / 10, SHORTEST_DELAY_MS), LONGEST_KEY_DELAY_MS);
    return { next: 'retry', delay: Math.ceil(delay), failures, error, keyWaitSince: since };
  }
  const message = `A value is encrypted with the key "${error.keyId}", and no process with that key took the message within an hour. Add the key to "encryption.keys", and redrive.`;
  return {
    next: 'dead-letter',
    reason: 'invalid',
    error: new MissingKeyError(error.keyId, message),
  };
}
