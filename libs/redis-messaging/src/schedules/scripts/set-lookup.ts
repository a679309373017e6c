import { ALLOW_OOM, Script } from '../../redis/script.js';

/** The value of a lookup that has no answer yet. */
export const UNANSWERED = '';

/**
 * Stores a lookup in an outbox, or its first answer. An answer to a withdrawn lookup is dropped.
 *
 * Keys: the outbox's lookups. Arguments: the lookup's name, and the answer or `UNANSWERED`.
 */
export const SET_LOOKUP: Script = new Script(`${ALLOW_OOM}
local lookups, name, value = KEYS[1], ARGV[1], ARGV[2]
if value ~= '${UNANSWERED}' and redis.call('HGET', lookups, name) ~= '${UNANSWERED}' then return end
redis.call('HSET', lookups, name, value)
redis.call('PEXPIRE', lookups, 3600000)
`);
