import { RedisMessagingError } from '../errors.js';
import { DENIALS } from '../wire/constants.generated.js';

/** Why a script refuses a run's write. See lua/store/denials.lua. */
export const Denial: typeof DENIALS = DENIALS;

export type Denial = (typeof Denial)[keyof typeof Denial];

export function leaseLost(): RedisMessagingError {
  return new RedisMessagingError('LEASE_LOST', 'The lease on this message was lost.');
}
