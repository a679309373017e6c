import { ALLOW_OOM, BASICS, Script } from '../../redis/script.js';

/**
 * Removes rows from the schedule index, or puts them off. A row whose time has changed since it was
 * read has been indexed again, and stays.
 *
 * Keys: the schedule index. Arguments: the ms to put them off by (0 to remove), then rows and times in turn.
 */
export const UNINDEX_SCHEDULE: Script = new Script(`${ALLOW_OOM}${BASICS}
local delay = tonumber(ARGV[1])
for i = 2, #ARGV, 2 do
  if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[i]) or '') == tonumber(ARGV[i + 1]) then
    if delay > 0 then redis.call('ZADD', KEYS[1], now() + delay, ARGV[i]) else redis.call('ZREM', KEYS[1], ARGV[i]) end
  end
end
`);
