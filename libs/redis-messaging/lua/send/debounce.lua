-- Stores an entry under a `timedName`, in place of any that waits there. It is due after `delay`,
-- or `maxDelay` after the first of them if that is sooner.
--
-- Result: its id. A replacement keeps the earlier id in place of the new `id`. So the entry keeps
-- its row in the schedule index, even if this caller dies now.
local clock = require('lib.clock')
local runs = require('send.runs')
local schedule = require('send.schedule')
local schedules = require('wire.schedules')

local debounce = {}

function debounce.apply(run)
  local hash, time = KEYS[3], clock.now() + run.skew
  schedule.reserve_name()
  return runs.map_entries(run, function(fields)
    local name = schedules.field_for(hash, run.timedName)
    local id, old = schedules.find_named(hash, name)
    local first = old and old.first or time
    local due = math.min(time + run.delay, first + (run.maxDelay or math.huge))
    local timing = { name = name, isTyped = run.timedName.isTyped, first = first, due = due }
    schedules.store_named(hash, id or run.id, fields, run.ttl, timing)
    return id or run.id
  end)
end

return debounce
