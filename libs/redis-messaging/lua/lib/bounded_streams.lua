-- Bounds the bytes in a stream whose reader deletes what it has read. Redis counts only entries.
-- So each entry's id is the previous id plus the entry's size, and the distance from the first id
-- to the last is the stream's size. An entry that is added with `*` counts for next to nothing.
local ids = require('lib.ids')

local bounded_streams = {}

-- By key. No script deletes from these streams, so a first entry stays the first.
local first_offsets = {}

local function offset_of(entries)
  return entries[1] and ids.time_of(entries[1][1])
end

local function size_of(fields)
  local bytes = 0
  for i = 1, #fields do
    bytes = bytes + #tostring(fields[i])
  end
  return bytes
end

-- The id to add these fields with, or nil if the stream already holds more than `max_bytes`.
function bounded_streams.next_id(key, fields, max_bytes)
  local last = offset_of(redis.call('XREVRANGE', key, '+', '-', 'COUNT', 1))
  if not last then return '*' end
  first_offsets[key] = first_offsets[key]
    or offset_of(redis.call('XRANGE', key, '-', '+', 'COUNT', 1))
  if last - first_offsets[key] > max_bytes then return nil end
  return string.format('%d-0', last + size_of(fields))
end

return bounded_streams
