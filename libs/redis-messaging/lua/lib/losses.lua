-- Finds entries that were removed before a group had read them. A read passes over them in
-- silence, so this has to look first. A `group` is a result of `groups.find`. It has an `own_count`
-- if `store.lost` is counting its reads in Redis's place.
local flat = require('lib.flat')
local groups = require('lib.groups')
local ids = require('lib.ids')

local losses = {}

-- Returns how many entries the group should have read by now, or nil if that is not known, and how
-- many of them it never read. The third value says whether an entry after its position was deleted.
-- A caller that has the stream's XINFO passes it as `info`.
function losses.removed_before(stream, group, info)
  info = info or flat.by_name(redis.call('XINFO', 'STREAM', stream))
  local position, count = group['last-delivered-id'], group.own_count or group['entries-read']
  local has_gap = ids.is_before(position, info['max-deleted-entry-id'])
  local function shortfall_from(total)
    return total, math.max(total - (count or total), 0), has_gap
  end

  -- Redis's count can be too low after a restart, so a shortfall at the end proves nothing alone.
  if not ids.is_before(position, info['last-generated-id']) and not group.own_count then
    return info['entries-added'], 0, false
  end
  if not info['last-entry'] or not ids.is_before(position, info['last-entry'][1]) then
    return shortfall_from(info['entries-added'])
  end
  -- If no entry is left at or before the position, the group has yet to read all that are left.
  if ids.is_before(position, info['first-entry'][1]) then
    return shortfall_from(info['entries-added'] - info.length)
  end
  return nil, 0, has_gap
end

-- Sets Redis's count of what the group has read, which its lag comes from. -1 means unknown.
function losses.set_count(stream, group, count)
  local position = group['last-delivered-id']
  redis.call('XGROUP', 'SETID', stream, group.name, position, 'ENTRIESREAD', count)
end

-- Corrects that count, unless that would hide a deleted entry.
function losses.recount(stream, group)
  local read, _, has_gap = losses.removed_before(stream, group)
  if read and read ~= group['entries-read'] and not has_gap then
    losses.set_count(stream, group, read)
  end
end

-- Redis 7.0 neither replicates nor logs that count, except in a SETID. After a failover or a
-- restart it would be too low, and a trim of finished entries would look like a loss.
function losses.persist_count(stream, group)
  if group['entries-read'] then losses.set_count(stream, group, group['entries-read']) end
end

-- A cheap first check, since XINFO STREAM copies two entries.
function losses.are_possible(stream, group)
  return not group.lag or not group['entries-read'] or group.lag >= redis.call('XLEN', stream)
end

-- Call it after a trim of finished entries, so that no group later takes those for lost.
function losses.note_trim(stream)
  for _, group in ipairs(groups.of(stream)) do
    losses.persist_count(stream, group)
    if losses.are_possible(stream, group) then losses.recount(stream, group) end
  end
end

return losses
