import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../../store/group-script.js';
import { PENDING } from '../../store/lua/pending.js';
import { SPARED } from '../../store/lua/spared.js';
import { WALK } from '../../store/lua/walk.js';

/**
 * Counts a page of the group's redriven, unfinished messages whose own entry lies in a range and is
 * not pending. A replay of that entry would run the message a second time, without its steps.
 *
 * Arguments: where the page starts, the id that the range starts after, its last id, and 1 to have
 * the replay spare them. Result: where to go on from (nil at the end), and the count.
 */
export const REDRIVEN_IN_RANGE: GroupScript = new GroupScript(
  [BASICS, WALK, PENDING, SPARED],
  `
  local count = 0
  local cursor = walk(redriven, args[1], '+', function(_, fields)
    local id = recorded(fields, 'id')
    if not is_before(args[2], id) or is_before(args[3], id) or pending_row(id) then return end
    if #redis.call('XRANGE', stream, id, id) == 0 then return end
    count = count + 1
    if args[4] == '1' then redis.call('ZADD', spared, 0, spared_member(id)) end
  end)
  return { cursor, count }
`,
);
