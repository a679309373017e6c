-- Stores an entry under a `timedName`, in place of any that waits there. It is due after `delay`,
-- or `maxDelay` after the first of them if that is sooner.
--
-- If it comes from the outbox, it has an `arrival` (see send/arrivals.lua), and its `rowTime` in µs
-- on Postgres's clock. Rows may come in any order, so one that a later call has overtaken is
-- dropped.
--
-- Keys, from the outbox: its alias key, a key with the latest `rowTime`, and its arrival key.
-- Result: its id. A replacement keeps the earlier id in place of the new `id`. So the entry keeps
-- its row in the schedule index, even if this caller dies now. It is `CANCELLED` if the row was
-- cancelled, or if the later call's message has been sent.
local clock = require('lib.clock')
local runs = require('send.runs')
local schedule = require('send.schedule')
local schedules = require('wire.schedules')

local debounce = {}

local ROW_TIME_KEPT_MS = 86400000

debounce.rehearse = schedule.rehearse

local function store(run, fields, is_overtaken)
  local hash, time = KEYS[3], clock.now() + run.skew - (run.arrival and run.arrival.age or 0)
  local name = schedules.field_for(hash, run.timedName)
  local id, old = schedules.find_named(hash, name)
  if is_overtaken or run.arrival and old and (old.calledAt or 0) >= time then
    return id or schedules.CANCELLED
  end
  local first = old and old.first or time
  schedules.store_named(hash, id or run.id, fields, run.ttl, {
    name = name,
    isTyped = run.timedName.isTyped,
    first = first,
    due = math.min(time + run.delay, first + (run.maxDelay or math.huge)),
    calledAt = not run.arrival and time or nil,
  })
  return id or run.id
end

local function store_relayed(run, fields)
  local arrivals = require('send.arrivals')
  local alias_key, row_time_key = runs.next_key(), runs.next_key()
  return arrivals.store(run, fields, function()
    local is_overtaken = tonumber(redis.call('GET', row_time_key) or 0) > tonumber(run.rowTime)
    local id = store(run, fields, is_overtaken)
    if is_overtaken then return id end
    redis.call('SET', alias_key, id, 'PX', arrivals.life_of(run, run.arrival.life))
    redis.call('SET', row_time_key, run.rowTime, 'PX', arrivals.life_of(run, ROW_TIME_KEPT_MS))
    return id
  end)
end

function debounce.apply(run)
  schedule.reserve_name()
  return runs.map_entries(run, function(fields)
    return (run.arrival and store_relayed or store)(run, fields)
  end)
end

return debounce
