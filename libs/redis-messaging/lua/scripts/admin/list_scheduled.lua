#!lua flags=no-writes
-- Lists a page of a stream's scheduled entries, without their fields.
--
-- Keys: scheduled entries. Arguments: a cursor, which is '' at first.
-- Result: the next cursor (nil at the end), and a `ScheduledRow` for each entry.
local schedules = require('wire.schedules')
local walk = require('lib.walk')

local rows = {}
local cursor = walk.hash(KEYS[1], ARGV[1], function(id, packed)
  if not schedules.is_entry(id) then return end
  local _, _, timing = cmsgpack.unpack(packed)
  rows[#rows + 1] = { id, cjson.encode(timing or {}), {} }
end)
return { cursor, rows }
