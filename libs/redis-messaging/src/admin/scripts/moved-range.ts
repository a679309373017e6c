import { BASICS } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { MOVED } from '../../store/lua/moved.js';
import { SPARED } from '../../store/lua/spared.js';
import { WALK } from '../../store/lua/walk.js';

/**
 * Counts a page of the group's suspended or redriven messages whose own entry lies in a range and is
 * not pending. A replay of that entry would run the message a second time, without its steps.
 *
 * Arguments: where the page starts, the id that the range starts after, its last id, and 1 to have
 * the replay spare them. Result: where to go on from (nil at the end), and the count.
 */
function rangeScript(visitPage: string): GroupScript {
  return legacyScript(
    [BASICS, WALK, MOVED, SPARED],
    `
  local count = 0
  local function visit(id)
    if not is_before(args[2], id) or is_before(args[3], id) or pending_row(id) or not entry_of(id) then return end
    count = count + 1
    if args[4] == '1' then redis.call('ZADD', spared, 0, spared_member(id)) end
  end${visitPage}
  return { cursor, count }
`,
  );
}

/** Its first page is '0'. A message keeps its field through all its waits, so the scan misses none. */
export const MOVED_IN_RANGE: GroupScript = rangeScript(`
  local cursor, page = unpack(redis.call('HSCAN', moved, args[1], 'COUNT', 100))
  for i = 1, #page, 2 do
    if locate(page[i]) == stream then visit(page[i]) end
  end
  cursor = cursor ~= '0' and cursor`);

/** For the messages that version 1 redrove, which have no such field. Its first page is '-'. */
export const REDRIVEN_IN_RANGE: GroupScript = rangeScript(`
  local cursor = walk(redriven, args[1], '+', function(_, fields)
    local id = recorded(fields, 'id')
    if redis.call('HEXISTS', moved, id) == 0 then visit(id) end
  end)`);
