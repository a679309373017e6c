-- A schedule from the outbox has an `arrival`: its `due` time, the `life` in ms of its arrival key
-- after that, and the `age` in ms of its row. That key holds a cancel that came before the row.
-- Otherwise it gets the stored id, for a later cancel.
local clock = require('lib.clock')
local runs = require('send.runs')
local schedules = require('wire.schedules')

local arrivals = {}

-- The ms for which a key lasts, if it is to last `life` ms after the row is due.
function arrivals.life_of(run, life)
  return string.format('%d', math.max(run.arrival.due - clock.now(), 0) + life)
end

-- Takes the arrival key, and returns the result of `store` unless the row is held or was cancelled.
-- `on_cancelled` gets the time of the cancel.
function arrivals.store(run, fields, store, on_cancelled)
  local arrival_key = runs.next_key()
  if runs.is_held(fields) then return runs.HELD end
  local arrived = redis.call('GET', arrival_key) or ''
  local cancelled_at = string.match(arrived, '^' .. schedules.CANCELLED .. ' (%d+)')
  if cancelled_at then
    if on_cancelled then on_cancelled(tonumber(cancelled_at)) end
    return schedules.CANCELLED
  end
  local id = store()
  if id ~= runs.OTHER_TYPE then
    redis.call('SET', arrival_key, id, 'PX', arrivals.life_of(run, run.arrival.life))
  end
  return id
end

return arrivals
