import { BASICS } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { RECORD_LOSS } from '../../store/lua/position.js';
import { BULK_READS, SPARED } from '../../store/lua/spared.js';

/**
 * Moves a group's position, unless it has changed in a way that makes the move cost more than was
 * counted. A group that has read past the target of a forward move stays where it is.
 *
 * Arguments: the id to go on after, the number of entries ever added up to it, the position that
 * was counted from, 1 where a move back may start from a later one.
 * Result: the position that it had, or nil where the move must be counted again.
 */
export const MOVE_GROUP: GroupScript = legacyScript(
  [BASICS, RECORD_LOSS, BULK_READS],
  `
  local target, entries_read, counted_from, may_be_later = unpack(args)
  if not find_group(stream, group) then return false end
  -- The move would erase the trace of a loss that no consumer has seen yet.
  local position = check_position()['last-delivered-id']
  if is_before(position, counted_from) then return false end
  if is_before(target, counted_from) then
    if position ~= counted_from and may_be_later ~= '1' then return false end
  elseif not is_before(position, target) then
    return position
  end

  local replayed = redis.call('HGET', generations, 'replayed') or target
  if is_before(target, position) and is_before(replayed, position) then redis.call('HSET', generations, 'replayed', position) end
  -- Retention may have trimmed entries since they were counted.
  local info = by_name(redis.call('XINFO', 'STREAM', stream))
  entries_read = math.max(tonumber(entries_read), info['entries-added'] - info.length)
  redis.call('XGROUP', 'SETID', stream, group, target, 'ENTRIESREAD', string.format('%d', entries_read))
  forbid_bulk_reads()
  return position
`,
);

/** Forgets the spared entries that lie behind the group, which no replay is on its way to. */
export const FORGET_SPARED: GroupScript = legacyScript(
  [BASICS, SPARED],
  `
  local found = find_group(stream, group)
  if found then forget_spared_up_to(found['last-delivered-id']) end
`,
);
