-- Stores a repeat under a `timedName`, in place of any that is there. With the same `recurrence` it
-- keeps its id and its last tick. With another it takes the new `id`, whose row in the schedule
-- index is due at once, since the old row may be a year off.
--
-- Result: its id. If that replaces another id, a comma and the other id follow.
local clock = require('lib.clock')
local runs = require('send.runs')
local schedule = require('send.schedule')
local schedules = require('wire.schedules')

local repeats = {}

local function store(run, fields)
  local hash, timed_name = KEYS[3], run.timedName
  local name = schedules.field_for(hash, timed_name)
  local old_id, old = schedules.find_named(hash, name)
  if old and old.recurrence == run.recurrence then
    old.isTyped = timed_name.isTyped
    schedules.store_named(hash, old_id, fields, run.ttl, old)
    return old_id
  end
  if old_id then redis.call('HDEL', hash, old_id) end
  if name ~= timed_name.name then schedules.list_typed_field(hash, timed_name.name, name) end
  schedules.store_named(hash, run.id, fields, run.ttl, {
    name = name,
    isTyped = timed_name.isTyped,
    recurrence = run.recurrence,
    after = math.max(clock.now() + run.skew, old and old.after or 0),
  })
  return old_id and run.id .. ',' .. old_id or run.id
end

function repeats.apply(run)
  schedule.reserve_name()
  return runs.map_entries(run, function(fields)
    return store(run, fields)
  end)
end

return repeats
