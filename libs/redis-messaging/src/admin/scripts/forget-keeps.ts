import { BASICS } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { WALK } from '../../store/lua/walk.js';

/**
 * Lets retention have the letters that held a key in a group which has been removed.
 *
 * Arguments: where the page starts, which is '0' at first. Result: where to go on from, or '0' at the end.
 */
export const FORGET_KEEPS: GroupScript = legacyScript(
  [BASICS, WALK],
  `
  local cursor, page = unpack(redis.call('HSCAN', dlq_keeps, args[1], 'COUNT', 50))
  for id in pairs(by_name(page)) do
    local letter = id ~= 'passed' and redis.call('XRANGE', dlq, id, id)[1]
    if not letter or recorded(letter[2], 'group') == group then redis.call('HDEL', dlq_keeps, id, 'passed') end
  end
  return cursor
`,
);
