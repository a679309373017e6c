-- Finds entries that were removed before a group had read them. A read passes over them in
-- silence, so this has to look first. A `group` is a result of `groups.find`.
local flat = require('lib.flat')
local groups = require('lib.groups')
local ids = require('lib.ids')

local losses = {}

-- If no entry is left at or before the group's position, every entry that was ever removed lies
-- behind it, so the group should have read that many. Returns that number, or nil if it is not
-- known, and how many of them the group never read.
function losses.removed_before(stream, group)
  local info = flat.by_name(redis.call('XINFO', 'STREAM', stream))
  local position = group['last-delivered-id']
  if not ids.is_before(position, info['last-generated-id']) then return info['entries-added'], 0 end
  if info['first-entry'] and not ids.is_before(position, info['first-entry'][1]) then
    return nil, 0
  end
  local removed = info['entries-added'] - info.length
  return removed, math.max(removed - (group['entries-read'] or removed), 0)
end

local function set_count(stream, group, count)
  redis.call(
    'XGROUP',
    'SETID',
    stream,
    group.name,
    group['last-delivered-id'],
    'ENTRIESREAD',
    count
  )
end

-- Corrects Redis's count of what the group has read, which its lag comes from. Returns the loss.
function losses.recount(stream, group)
  local read, lost = losses.removed_before(stream, group)
  if read and read ~= group['entries-read'] then set_count(stream, group, read) end
  return lost
end

-- Redis 7.0 neither replicates nor logs that count, except in a SETID. After a failover or a
-- restart it would be too low, and a trim of finished entries would look like a loss.
function losses.persist_count(stream, group)
  if group['entries-read'] then set_count(stream, group, group['entries-read']) end
end

-- A cheap first check, since XINFO STREAM copies two entries.
function losses.are_possible(stream, group)
  return not group.lag or group.lag >= redis.call('XLEN', stream)
end

-- Call it after a trim of finished entries, so that no group later takes those for lost.
function losses.note_trim(stream)
  for _, group in ipairs(groups.of(stream)) do
    losses.persist_count(stream, group)
    if losses.are_possible(stream, group) then losses.recount(stream, group) end
  end
end

return losses
