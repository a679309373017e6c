#!lua flags=no-writes
-- Estimates a stream's size from a few entries, spread over its time. MEMORY USAGE would need a
-- further ACL rule, and hosts may refuse it.
--
-- Keys: the stream, which may be missing or of another type.
-- Result: its bytes, and how many entries have ever been removed from it.
local budget = require('lib.budget')
local flat = require('lib.flat')
local ids = require('lib.ids')

local SAMPLES = 16
local ENTRY_OVERHEAD_BYTES = 8

local stream = KEYS[1]
if redis.call('TYPE', stream).ok ~= 'stream' then return { 0, 0 } end
local info = flat.by_name(redis.call('XINFO', 'STREAM', stream))
local removed = info['entries-added'] - info.length
if info.length == 0 then return { 0, removed } end

local last_id = info['last-entry'][1]
local first_time, last_time = ids.time_of(info['first-entry'][1]), ids.time_of(last_id)

-- The sample that follows the entry `id`, which was sample number `count`.
local function next_sample(id, count)
  if count == SAMPLES or not budget.is_left() or id == last_id then return nil end
  local time = math.floor(first_time + (last_time - first_time) * count / (SAMPLES - 1))
  -- Lua can't count exactly past 2^53, which only another program's ids reach.
  local can_jump = time > ids.time_of(id) and last_time < 2 ^ 53
  local from = can_jump and string.format('%d', time) or '(' .. id
  return redis.call('XRANGE', stream, from, '+', 'COUNT', 1)[1]
end

local entry, count, bytes = info['first-entry'], 0, 0
while entry do
  local id, fields = unpack(entry)
  for _, field in ipairs(fields) do
    bytes = bytes + #field
  end
  budget.spend(fields)
  count = count + 1
  entry = next_sample(id, count)
end
return { math.floor(info.length * (bytes / count + ENTRY_OVERHEAD_BYTES)), removed }
