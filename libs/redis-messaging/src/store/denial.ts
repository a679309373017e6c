import { RedisMessagingError } from '../errors.js';

/** Why a script refuses a run's write. Each is a number, where any other result is not. */
export const Denial = {
  /** The message is no longer this run's. */
  LOST: -1,
  CANCELLED: -2,
  /** An undo of the step has begun elsewhere, and has not finished. */
  UNDO_UNFINISHED: -3,
  /** Another copy of the message may rely on the step that is to be undone. */
  SHARED: -4,
} as const;

export type Denial = (typeof Denial)[keyof typeof Denial];

export function leaseLost(): RedisMessagingError {
  return new RedisMessagingError('LEASE_LOST', 'The lease on this message was lost.');
}
