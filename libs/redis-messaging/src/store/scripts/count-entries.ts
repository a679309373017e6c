import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import { WALK } from '../../store/lua/walk.js';

/**
 * Counts a page of a stream's entries.
 *
 * Keys: stream. Arguments: from, to. Result: where to go on from (nil at the end), and the count.
 */
export const COUNT_ENTRIES: Script = new Script(`${READ_ONLY}${BASICS}${WALK}
local count = 0
local cursor = walk(KEYS[1], ARGV[1], ARGV[2], function() count = count + 1 end)
return { cursor, count }
`);
