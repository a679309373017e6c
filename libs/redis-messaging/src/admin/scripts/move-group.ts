import { ALLOW_OOM, BASICS, Script } from '../../redis/script.js';

/**
 * Moves a group's position, unless it has changed in a way that makes the move cost more than was
 * counted. A group that has read past the target of a forward move stays where it is.
 *
 * Keys: stream, the entries that a replay spares.
 * Arguments: group, the id to go on after, the number of entries ever added up to it,
 * the position that was counted from, 1 where a move back may start from a later one.
 * Result: the position that it had, or nil where the move must be counted again.
 */
export const MOVE_GROUP: Script = new Script(`${ALLOW_OOM}${BASICS}
local stream = KEYS[1]
local name, target, entries_read, counted_from, may_be_later = unpack(ARGV)
local group = find_group(stream, name)
if not group then return false end

local position = group['last-delivered-id']
if is_before(position, counted_from) then return false end
if is_before(target, counted_from) then
  if position ~= counted_from and may_be_later ~= '1' then return false end
elseif not is_before(position, target) then
  return position
end

-- Retention may have trimmed entries since they were counted.
local info = by_name(redis.call('XINFO', 'STREAM', stream))
entries_read = math.max(tonumber(entries_read), info['entries-added'] - info.length)
redis.call('XGROUP', 'SETID', stream, name, target, 'ENTRIESREAD', string.format('%d', entries_read))
-- What has finished since an earlier move back was counted as a replay this time.
if is_before(target, position) then redis.call('UNLINK', KEYS[2]) end
return position
`);
