#!lua flags=no-writes
-- Counts the scheduled entries that would enter their stream now. A row of the schedule index may
-- be due although its entry has gone or has been put off, and a new repeat's row is due at once.
--
-- Keys: scheduled entries. Arguments: the runtime's skew, then ids whose rows are due.
-- Result: the count without the repeats, the time, and each repeat's recurrence and last tick.
local budget = require('lib.budget')
local clock = require('lib.clock')
local schedules = require('wire.schedules')

local hash, time, count, repeats = KEYS[1], clock.now() + ARGV[1], 0, {}
for at = 2, #ARGV do
  if budget.is_left() then
    local fields, _, timing = schedules.load(hash, ARGV[at])
    budget.spend_bytes(redis.call('HSTRLEN', hash, ARGV[at]))
    if timing and timing.recurrence then
      repeats[#repeats + 1] = { timing.recurrence, timing.after }
    elseif fields and not (timing and timing.due > time) then
      count = count + 1
    end
  else
    count = count + redis.call('HEXISTS', hash, ARGV[at])
  end
end
return { count, time, repeats }
