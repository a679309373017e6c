-- Counts the entries that were trimmed or deleted before the group had read them.
--
-- If entries are deleted in mid-stream, Redis keeps only the highest deleted id, and stops counting
-- a group's reads until the group passes that id. Meanwhile reads are counted in the key
-- `read_count`, as `<position> <count>`. Once the group has caught up, the loss is the number of
-- entries ever added, minus that count.
local call = require('store.call')
local letters = require('wire.letters')
local losses = require('lib.losses')
local position = require('store.position')
local keys = declare_keys('stream', 'lost_counts', 'read_count', 'list')

local lost = {}

local READ_COUNT_LIFE_MS = '2592000000'

-- The count is void if a move or another program's read has changed the position.
local function load_own_count(group)
  local counted_to, count = string.match(redis.call('GET', keys.read_count) or '', '^(%S+) (%d+)$')
  group.own_count = counted_to == group['last-delivered-id'] and tonumber(count) or nil
end

local function record(group, total, missing)
  if missing > 0 then redis.call('HINCRBY', keys.lost_counts, call.group, missing) end
  call.note_lost(missing)
  if total ~= group['entries-read'] then losses.set_count(keys.stream, group, total) end
  if group.own_count then redis.call('DEL', keys.read_count) end
  group['entries-read'], group.own_count = total, nil
end

local function look(group)
  local total, missing, has_gap = losses.removed_before(keys.stream, group)
  if total then record(group, total, missing) end
  group.must_count = group.own_count or has_gap and group['entries-read']
end

-- Call it before a read, which would hide the loss. Returns the group, and fails if that is gone.
-- If the group has `must_count`, its reads must go through `lost.count_read`.
function lost.check()
  local group = position.find_group()
  if not group then error({ err = 'NOGROUP The group is gone.' }) end
  -- Queues and dead letters delete their own entries.
  if keys.list or letters.is_letter_stream(keys.stream) then return group end
  if losses.are_possible(keys.stream, group) then
    load_own_count(group)
    look(group)
  end
  return group
end

-- The group of `lost.check` has read `count` more entries, up to the id `last`.
function lost.count_read(group, last, count)
  group.own_count = (group.own_count or group['entries-read']) + count
  group['last-delivered-id'], group['entries-read'] = last, nil
  local text = string.format('%s %d', last, group.own_count)
  redis.call('SET', keys.read_count, text, 'PX', READ_COUNT_LIFE_MS)
  -- Clear Redis's own count, so that `lost.check` keeps using `read_count`.
  losses.set_count(keys.stream, group, -1)
  look(group)
end

-- The caller has counted that `total` entries were ever added up to the group's position.
function lost.settle(group, total)
  load_own_count(group)
  record(group, total, math.max(total - (group.own_count or total), 0))
end

return lost
