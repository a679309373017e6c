#!lua flags=allow-oom
-- Removes the repeat of a name and an event type. With no type, it removes that name's repeats of
-- every type.
--
-- Keys: the stream's scheduled entries. Arguments: a `TimedName` as JSON.
-- Result: the ids that it removed.
local replicas = require('lib.replicas')
local schedules = require('wire.schedules')

local scheduled, timed_name, removed = KEYS[1], cjson.decode(ARGV[1]), {}

local function fields_to_remove()
  if timed_name.type then return { [schedules.field_for(scheduled, timed_name)] = true } end
  local fields = schedules.typed_fields(scheduled, timed_name.name)
  fields[timed_name.name] = true
  return fields
end

for field in pairs(fields_to_remove()) do
  removed[#removed + 1] = schedules.find_named(scheduled, field)
end
replicas.touch(scheduled)
for _, id in ipairs(removed) do
  schedules.remove(scheduled, id)
end
return removed
