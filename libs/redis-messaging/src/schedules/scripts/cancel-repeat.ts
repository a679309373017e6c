import { ALLOW_OOM, Script, TOUCH } from '../../redis/script.js';

/**
 * Removes a repeat.
 *
 * Keys: scheduled entries. Arguments: the field of its name. Result: its id, if it was there.
 */
export const CANCEL_REPEAT: Script = new Script(`${ALLOW_OOM}${TOUCH}
local id = redis.call('HGET', KEYS[1], ARGV[1])
touch(KEYS[1])
if id then redis.call('HDEL', KEYS[1], ARGV[1], id) end
return id
`);
