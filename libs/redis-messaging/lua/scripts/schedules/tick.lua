#!lua flags=allow-oom
-- Makes a tick of each repeat, unless that tick has been made or the repeat has changed. One step
-- adds the tick and records its time, so a race or a lost reply adds nothing.
--
-- Keys: the stream, its scheduled entries. For a `@Repeat`, also its group's suspended messages and
-- redriven stream.
-- Arguments: a `@Repeat`'s group ('' for none), then for each repeat its id, its recurrence, the
-- tick's time, and how many fields follow. With none, the tick gets the repeat's stored fields.
-- Result: 0 if the tick is held back until the group has finished the one before, or else 1.
local entries = require('wire.entries')
local replicas = require('lib.replicas')
local schedules = require('wire.schedules')

local stream, scheduled, suspended, redriven = unpack(KEYS)
local group = ARGV[1]

local function tick(id, recurrence, due, own_fields)
  local fields, ttl, timing = schedules.load(scheduled, id)
  if not fields or timing.recurrence ~= recurrence or timing.after >= due then return end
  -- A copy, since `add` puts the expiry among the fields.
  entries.add(stream, #own_fields > 0 and own_fields or { unpack(fields) }, ttl and due + ttl)
  timing.after = due
  schedules.store_named(scheduled, id, fields, ttl, timing)
end

if group ~= '' and require('lib.groups').has_unfinished(stream, group, suspended, redriven) then
  return 0
end
local at = 2
while ARGV[at] do
  local id, recurrence, due, field_count = unpack(ARGV, at, at + 3)
  tick(id, recurrence, tonumber(due), { unpack(ARGV, at + 4, at + 3 + field_count) })
  at = at + 4 + field_count
end
replicas.touch(scheduled)
return 1
