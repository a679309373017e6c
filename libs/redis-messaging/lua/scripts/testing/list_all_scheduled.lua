#!lua flags=no-writes
-- Lists every scheduled entry of a stream. Its keys are in different slots of a Cluster.
--
-- Keys: scheduled entries, the schedule index, stream. Result: a `ScheduledRow` for each.
local schedules = require('wire.schedules')

local hash, index, stream = unpack(KEYS)
local rows = {}
for _, id in ipairs(redis.call('HKEYS', hash)) do
  local fields, _, timing = schedules.load(hash, id)
  if fields then
    timing = timing or {}
    local time = timing.after or timing.due or redis.call('ZSCORE', index, id .. ' ' .. stream)
    rows[#rows + 1] = { id, time or 'inf', fields, timing.recurrence, timing.name }
  end
end
return rows
