#!lua flags=no-writes
-- Reads one scheduled entry.
--
-- Keys: scheduled entries.
-- Arguments: the text to look up (a schedule's id, an own id or a repeat's name), the hash field
-- for a repeat with that name and no event type, and the hash field for that own id ('' to leave
-- own ids out).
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
