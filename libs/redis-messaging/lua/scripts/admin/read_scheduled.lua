#!lua flags=no-writes
-- Reads one scheduled entry.
--
-- Keys: scheduled entries. Arguments: its id, its own id or a repeat's name, and that as a repeat's
-- plain field and as an own id's field, or '' to leave own ids out.
-- Result: a `ScheduledRow`, or nil.
local schedules = require('wire.schedules')

local hash, id, name = KEYS[1], ARGV[1], ARGV[2]
local fields, _, timing = schedules.load(hash, id)
if not fields then
  id, timing, fields = schedules.find_named(hash, ARGV[3])
end
if not fields then
  id, timing, fields = schedules.find_named(hash, name)
end
if not fields then
  id, timing, fields = schedules.find_named(hash, next(schedules.typed_fields(hash, name)) or name)
end
return fields and { id, cjson.encode(timing or {}), fields } or false
