import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { WALK } from '../lua/walk.js';

/**
 * Tells Redis how many entries a group has read, which it doesn't know of one that began in
 * mid-stream. From then on Redis keeps the count, and the lag that comes from it.
 *
 * Arguments: an id that the group had read up to, and the number of entries ever added up to it.
 */
export const SET_ENTRIES_READ: GroupScript = new GroupScript(
  [BASICS, WALK],
  `
  local found, read = find_group(stream, group), tonumber(args[2])
  if not found or found['entries-read'] or is_before(found['last-delivered-id'], args[1]) then return end
  local position = found['last-delivered-id']
  if position ~= args[1] and walk(stream, '(' .. args[1], position, function() read = read + 1 end) then return end
  redis.call('XGROUP', 'SETID', stream, group, position, 'ENTRIESREAD', string.format('%d', read))
`,
);
