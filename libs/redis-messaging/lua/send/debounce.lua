-- Stores an entry under a `timedName`, in place of any that waits there. It is due after `delay`,
-- or `maxDelay` after the first of them if that is sooner.
--
-- If it comes from the outbox, it has an `arrival` (see send/arrivals.lua), and its `rowTime` in µs
-- on Postgres's clock. Rows may come in any order, so one that a later call has overtaken is
-- dropped.
--
-- Keys: one with the time of the latest direct call. Then, for a direct call, the stream's outbox
-- token. From the outbox, its alias key, a key with the latest `rowTime`, and its arrival key.
-- Result: its id. A replacement keeps the earlier id in place of the new `id`. So the entry keeps
-- its row in the schedule index, even if this caller dies now. It is `CANCELLED` if the row was
-- cancelled, or if the later call's message has been sent.
local clock = require('lib.clock')
local runs = require('send.runs')
local schedule = require('send.schedule')
local schedules = require('wire.schedules')

local debounce = {}

local hash = KEYS[3]

-- For so long after a call is due, an earlier row is dropped.
local CALL_KEPT_MS = 86400000

debounce.rehearse = schedule.rehearse

local function find_waiting(run)
  return (schedules.find_named(hash, schedules.field_for(hash, run.timedName)))
end

local function store(run, fields, time)
  local name = schedules.field_for(hash, run.timedName)
  local id, old = schedules.find_named(hash, name)
  local first = old and old.first or time
  schedules.store_named(hash, id or run.id, fields, run.ttl, {
    name = name,
    isTyped = run.timedName.isTyped,
    first = first,
    due = math.min(time + run.delay, first + (run.maxDelay or math.huge)),
  })
  return id or run.id
end

local function store_direct(run, fields)
  local call_time_key, token_key = runs.next_key(), runs.next_key()
  local time = clock.now() + run.skew
  -- Without the token, only an outbox that has yet to write it can have an earlier row.
  local life = run.delay + 1 + redis.call('EXISTS', token_key) * CALL_KEPT_MS
  redis.call('SET', call_time_key, string.format('%d', time), 'PX', string.format('%d', life))
  return store(run, fields, time)
end

local function store_relayed(run, fields)
  local arrivals = require('send.arrivals')
  local call_time_key, alias_key, row_time_key = runs.next_key(), runs.next_key(), runs.next_key()
  local time = clock.now() + run.skew - run.arrival.age

  -- Returns false if a later call has come first.
  local function become_latest()
    local call_time, row_time = unpack(redis.call('MGET', call_time_key, row_time_key))
    if tonumber(call_time or 0) > time or tonumber(row_time or 0) > tonumber(run.rowTime) then
      return false
    end
    redis.call('SET', row_time_key, run.rowTime, 'PX', arrivals.life_of(run, CALL_KEPT_MS))
    return true
  end
  -- A cancelled row still takes the place of the earlier calls.
  local function drop_earlier()
    local id = become_latest() and find_waiting(run)
    if id then schedules.remove(hash, id) end
  end
  return arrivals.store(run, fields, function()
    if not become_latest() then return find_waiting(run) or schedules.CANCELLED end
    local id = store(run, fields, time)
    redis.call('SET', alias_key, id, 'PX', arrivals.life_of(run, run.arrival.life))
    return id
  end, drop_earlier)
end

function debounce.apply(run)
  schedule.reserve_name()
  return runs.map_entries(run, function(fields)
    return (run.arrival and store_relayed or store_direct)(run, fields)
  end)
end

return debounce
