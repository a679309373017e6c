-- Reads a group's pending lists, which say who holds each entry.
local call = require('store.call')
local refs = require('store.refs')

local pending = {}

-- Read this many more rows than there are messages, so that one XPENDING finds most of a batch.
local SPARE_ROWS = 16

-- A stream or a group that has gone has no rows.
local function read(key, ...)
  local rows = redis.pcall('XPENDING', key, call.group, ...)
  if rows.err and not string.find(rows.err, 'NOGROUP') then error(rows) end
  return rows
end

-- Turns a row of XPENDING into a table with named fields. `mark` is the prefix of its stream's
-- refs.
function pending.name_row(row, mark)
  return { ref = mark .. row[1], consumer = row[2], idle = row[3], count = row[4] }
end

-- The entry's row, or nil if it is not pending.
function pending.row(ref)
  local key, id = refs.split(ref)
  local row = read(key, id, id, 1)[1]
  return row and pending.name_row(row, id == ref and '' or 'r')
end

-- Maps each ref that the calling consumer holds to its delivery count.
function pending.own_counts(list)
  local counts = {}
  if #list == 0 then return counts end
  -- The refs of a batch are usually from one stream and in order, so try one range first.
  local key, first = refs.split(list[1])
  local last_key, last = refs.split(list[#list])
  local mark = string.sub(list[1], 1, -#first - 1)
  local rows = read(key, first, last_key == key and last or '+', #list + SPARE_ROWS, call.consumer)
  for i = 1, #rows do
    local row = rows[i]
    counts[mark == '' and row[1] or mark .. row[1]] = row[4]
  end
  for i = 1, #list do
    if not counts[list[i]] then
      local row = pending.row(list[i])
      counts[list[i]] = row and row.consumer == call.consumer and row.count or nil
    end
  end
  return counts
end

return pending
