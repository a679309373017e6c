-- Removes a stream's finished entries, within the call's budget.
local budget = require('lib.budget')
local groups = require('lib.groups')
local ids = require('lib.ids')
local walk = require('lib.walk')

local trimming = {}

-- Each trim steps over a group's unfinished entries again, so it does that for this many at most.
trimming.MAX_STEPPED_OVER = 500

local MAX_PER_XTRIM = 1000

local function earlier_of(a, b)
  return a and ids.is_before(a, b) and a or b
end

-- The id of the oldest entry that some group has not finished, or `bound` if that is earlier. It is
-- nil if there is neither a group nor a bound.
function trimming.first_to_keep(stream, bound)
  for _, group in ipairs(groups.of(stream)) do
    bound = earlier_of(bound, ids.after(group['last-delivered-id']))
    if group.pending > 0 then
      bound = earlier_of(bound, redis.call('XPENDING', stream, group.name, '-', '+', 1)[1][1])
    end
  end
  return bound
end

-- If the id lies before the first entry, XREVRANGE would walk the whole stream.
local function newest_before(stream, id)
  return ids.is_before('0-1', id)
    and redis.call('XRANGE', stream, '-', '(' .. id, 'COUNT', 1)[1]
    and redis.call('XREVRANGE', stream, '(' .. id, '-', 'COUNT', 1)[1][1]
end

-- Removes up to `most` entries before the id `keep`. Returns the last id removed, unless there is
-- none or more are left. XTRIM doesn't say which ids it removed, so the last ones are counted here.
function trimming.remove_before(stream, keep, most)
  local newest = most > 0 and newest_before(stream, keep)
  if not newest then return nil end
  local limit = math.min(most - 1, MAX_PER_XTRIM)
  if limit > 0 and redis.call('XTRIM', stream, 'MINID', '~', newest, 'LIMIT', limit) > 0 then
    budget.reset(0)
    return nil
  end
  local count, last = 0, nil
  walk.stream(stream, '-', '(' .. keep, function(id)
    count, last = count + 1, id
    return count == most
  end)
  redis.call('XTRIM', stream, 'MAXLEN', redis.call('XLEN', stream) - count)
  return last
end

-- The ids before `bound` that must stay, in order, and then the id at which removal must stop.
local function ids_to_keep(stream, bound)
  local pending, kept = {}, {}
  for _, group in ipairs(groups.of(stream)) do
    -- Redis can't tell a group's lag once the entry at its position has been deleted.
    bound = earlier_of(bound, group['last-delivered-id'])
    local rows =
      redis.call('XPENDING', stream, group.name, '-', bound, trimming.MAX_STEPPED_OVER + 1)
    if #rows > trimming.MAX_STEPPED_OVER then bound = rows[#rows][1] end
    for _, row in ipairs(rows) do
      pending[row[1]] = true
    end
  end
  for id in pairs(pending) do
    if ids.is_before(id, bound) then kept[#kept + 1] = id end
  end
  table.sort(kept, ids.is_before)
  kept[#kept + 1] = bound
  return kept
end

-- Deletes up to `most` finished entries that lie between and after unfinished ones, and before any
-- `bound`. The unfinished ones stay where they are. Returns the last id deleted, if any.
function trimming.remove_between(stream, bound, most)
  local kept, last = ids_to_keep(stream, bound), nil
  for i = 2, #kept do
    local has_more = ids.after(kept[i - 1]) ~= kept[i]
    while has_more and most > 0 and budget.is_left() do
      local from, to, found = '(' .. kept[i - 1], '(' .. kept[i], {}
      local size = budget.page_size(most)
      local page = redis.call('XRANGE', stream, from, to, 'COUNT', size)
      for n, entry in ipairs(page) do
        found[n], last = entry[1], entry[1]
        budget.spend(entry[2])
      end
      if #found > 0 then most = most - redis.call('XDEL', stream, unpack(found)) end
      has_more = #found == size
    end
  end
  return last
end

return trimming
