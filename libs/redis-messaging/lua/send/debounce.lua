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

local function time_of_call(run)
  return clock.now() + run.skew - (run.arrival and run.arrival.age or 0)
end

-- The name's field, what waits under it, and whether a later direct call has stored that.
local function find_waiting(run)
  local name = schedules.field_for(KEYS[3], run.timedName)
  local id, old = schedules.find_named(KEYS[3], name)
  return name, id, old, run.arrival and old and (old.calledAt or 0) >= time_of_call(run)
end

local function store(run, fields, is_overtaken)
  local name, id, old, is_later = find_waiting(run)
  if is_overtaken or is_later then return id or schedules.CANCELLED end
  local time = time_of_call(run)
  local first = old and old.first or time
  schedules.store_named(KEYS[3], id or run.id, fields, run.ttl, {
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
  local function note_row()
    if tonumber(redis.call('GET', row_time_key) or 0) > tonumber(run.rowTime) then return false end
    redis.call('SET', row_time_key, run.rowTime, 'PX', arrivals.life_of(run, ROW_TIME_KEPT_MS))
    return true
  end
  -- A cancelled row still takes the place of the earlier calls.
  local function drop_earlier()
    local _, id, _, is_later = find_waiting(run)
    if note_row() and id and not is_later then schedules.remove(KEYS[3], id) end
  end
  return arrivals.store(run, fields, function()
    local is_latest = note_row()
    local id = store(run, fields, not is_latest)
    if is_latest then
      redis.call('SET', alias_key, id, 'PX', arrivals.life_of(run, run.arrival.life))
    end
    return id
  end, drop_earlier)
end

function debounce.apply(run)
  schedule.reserve_name()
  return runs.map_entries(run, function(fields)
    return (run.arrival and store_relayed or store)(run, fields)
  end)
end

return debounce
