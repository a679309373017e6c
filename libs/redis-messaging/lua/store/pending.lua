-- Reads a group's pending lists, which say who holds each entry.
local call = require('store.call')
local refs = require('store.refs')

local pending = {}

-- With this many more rows than messages, one call finds nearly all of a batch.
local SPARE_ROWS = 16

-- A stream or a group that has gone has no rows.
local function read(key, ...)
  local rows = redis.pcall('XPENDING', key, call.group, ...)
  if rows.err and not string.find(rows.err, 'NOGROUP') then error(rows) end
  return rows
end

-- Names the members of a row of XPENDING. `mark` is its stream's.
function pending.name_row(row, mark)
  return { ref = mark .. row[1], consumer = row[2], idle = row[3], count = row[4] }
end

-- The entry's row, or nil if it is not pending.
function pending.row(ref)
  local key, id = refs.split(ref)
  local row = read(key, id, id, 1)[1]
  return row and pending.name_row(row, id == ref and '' or 'r')
end

-- The delivery counts of those messages that the calling consumer holds, by ref.
function pending.own_counts(messages)
  local counts = {}
  for _, part in ipairs(refs.by_stream(messages)) do
    local ids, found = part.ids, {}
    -- A batch tends to be in the stream's order.
    for _, row in ipairs(read(part.key, ids[1], ids[#ids], #ids + SPARE_ROWS, call.consumer)) do
      found[row[1]] = row[4]
    end
    for i, id in ipairs(ids) do
      local row = not found[id] and read(part.key, id, id, 1, call.consumer)[1]
      counts[part.messages[i].ref] = found[id] or row and row[4] or nil
    end
  end
  return counts
end

return pending
