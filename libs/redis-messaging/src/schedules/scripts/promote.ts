import { ALLOW_OOM, BASICS, Script, TOUCH } from '../../redis/script.js';
import { ADD_ENTRY } from '../../store/scripts/add.js';

/**
 * Moves scheduled entries into their stream. Each is moved once, however many processes ask.
 *
 * Keys: stream, scheduled entries. Arguments: an id and its due time, for each entry.
 * Result: how many of the ids it got to.
 */
export const PROMOTE: Script = new Script(`${ALLOW_OOM}${BASICS}${ADD_ENTRY}${TOUCH}
local stream, scheduled = unpack(KEYS)
local seen = 0
while seen * 2 < #ARGV and budget > 0 do
  seen = seen + 1
  local id, due = ARGV[seen * 2 - 1], ARGV[seen * 2]
  local packed = redis.call('HGET', scheduled, id)
  if packed then
    local fields, ttl = cmsgpack.unpack(packed)
    spend(fields)
    add_entry(stream, fields, ttl and due + ttl)
    redis.call('HDEL', scheduled, id, 'dedupe:' .. id)
  end
end
-- Another process may have made the move, and no replica has it yet.
touch(scheduled)
return seen
`);
