#!lua flags=no-writes
-- Reads a page of a stream, newest first.
--
-- Keys: stream. Arguments: from, limit. Result: an `EntriesReply`.
local budget = require('lib.budget')
local walk = require('lib.walk')

local from, limit, entries = ARGV[1], tonumber(ARGV[2]), {}
while #entries < limit and budget.is_left() do
  local entry = walk.newest_up_to(KEYS[1], from, '-')
  if not entry then return { false, entries } end
  budget.spend(entry[2])
  entries[#entries + 1], from = entry, '(' .. entry[1]
end
return { from, entries }
