import { ALLOW_OOM, Script } from '../../redis/script.js';

/**
 * Marks this Redis as the one that an outbox's rows are for. A full Redis takes the mark too.
 *
 * Keys: outbox tokens. Arguments: the token.
 */
export const STORE_TOKEN: Script = new Script(`${ALLOW_OOM}
redis.call('HSET', KEYS[1], ARGV[1], 1)
`);
