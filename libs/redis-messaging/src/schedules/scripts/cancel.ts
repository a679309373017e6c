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
-- The fields with a colon are no entries.
local packed = not string.find(id, ':', 1, true) and redis.call('HGET', scheduled, id)
if not packed then return 0 end
local _, _, timing = cmsgpack.unpack(packed)
redis.call('HDEL', scheduled, id, timing and timing.name or 'dedupe:' .. id)
if dedupe_key and redis.call('GET', dedupe_key) == id then redis.call('DEL', dedupe_key) end
return 1
`);
