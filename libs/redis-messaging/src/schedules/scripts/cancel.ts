import { ALLOW_OOM, Script, TOUCH } from '../../redis/script.js';

/**
 * Removes an entry that still waits for its time, and frees its `dedupeKey` for a new one.
 *
 * Keys: scheduled entries, then the entry's dedupe key if it has one. Arguments: id.
 * Result: 1 if the entry was there.
 */
export const CANCEL: Script = new Script(`${ALLOW_OOM}${TOUCH}
local scheduled, dedupe_key, id = KEYS[1], KEYS[2], ARGV[1]
touch(scheduled)
if redis.call('HDEL', scheduled, id, 'dedupe:' .. id) == 0 then return 0 end
if dedupe_key and redis.call('GET', dedupe_key) == id then redis.call('DEL', dedupe_key) end
return 1
`);
