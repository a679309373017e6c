-- Goes through a stream or a hash within the call's budget, however large its entries are.
local budget = require('lib.budget')
local ids = require('lib.ids')

local walk = {}

-- Calls visit(id, fields) for each entry until it returns true. Returns where to go on from, or
-- false at the end of the range.
function walk.stream(key, from, to, visit)
  while true do
    local entry = redis.call('XRANGE', key, from, to, 'COUNT', 1)[1]
    if not entry then return false end
    from = '(' .. entry[1]
    budget.spend(entry[2])
    if visit(entry[1], entry[2]) or not budget.is_left() then return from end
  end
end

-- Calls visit(field, value) for each field, from a cursor that is '' at first. It also stops once
-- is_full() is true. Returns the next cursor, or false at the end.
function walk.hash(key, cursor, visit, is_full)
  repeat
    local next_cursor, page =
      unpack(redis.call('HSCAN', key, cursor == '' and '0' or cursor, 'COUNT', 10))
    cursor = next_cursor ~= '0' and next_cursor
    budget.spend()
    for i = 1, #page, 2 do
      budget.spend({ page[i + 1] })
      visit(page[i], page[i + 1])
    end
  until not cursor or not budget.is_left() or is_full and is_full()
  return cursor
end

local oldest_ids = {}

-- The newest entry from `floor` up to `bound`, which is '+', an id, or '(' and an id. If the bound
-- lies before the first entry, Redis would walk the whole stream, so that is checked here.
function walk.newest_up_to(key, bound, floor)
  local oldest = oldest_ids[key] or (redis.call('XRANGE', key, '-', '+', 'COUNT', '1')[1] or {})[1]
  oldest_ids[key] = oldest
  if not oldest then return nil end
  if bound ~= '+' and (bound == '(' .. oldest or ids.is_before(bound, oldest)) then return nil end
  return redis.call('XREVRANGE', key, bound, floor, 'COUNT', '1')[1]
end

return walk
