#!lua flags=allow-oom
-- Moves scheduled entries into their stream. Each is moved once, however many processes ask. A
-- repeat stays, and so does a debounced message whose delay has started again.
--
-- Keys: the stream, its scheduled entries.
-- Arguments: the runtime's skew, the prefix of own ids, then an id and its due time for each entry.
-- Result: for as many as it got to, 0 if the entry has gone, the time at which a debounced message
-- is now due, or a repeat's state: its id, its recurrence, the time of its last tick, and the time
-- now.
local budget = require('lib.budget')
local clock = require('lib.clock')
local entries = require('wire.entries')
local past_ids = require('wire.past_ids')
local replicas = require('lib.replicas')
local schedules = require('wire.schedules')

local stream, scheduled = KEYS[1], KEYS[2]
local time, results = clock.now() + ARGV[1], {}
local own_id_prefix = ARGV[2]

local function promote(id, row_time)
  local fields, ttl, timing = schedules.load(scheduled, id)
  if not fields then return 0 end
  budget.spend(fields)
  if timing and timing.recurrence then return { id, timing.recurrence, timing.after, time } end
  if timing and timing.due > time then return timing.due end
  entries.add(stream, fields, ttl and (timing and timing.due or row_time) + ttl)
  schedules.delete(scheduled, id, timing)
  local past_key = timing and schedules.past_key_of(own_id_prefix, timing.name)
  if past_key then past_ids.store(past_key, { id = id, type = timing.type }, 0) end
  return 0
end

for at = 3, #ARGV, 2 do
  if not budget.is_left() then break end
  results[#results + 1] = promote(ARGV[at], ARGV[at + 1])
end
-- Another process may have made the move, and no replica has it yet.
replicas.touch(scheduled)
return results
