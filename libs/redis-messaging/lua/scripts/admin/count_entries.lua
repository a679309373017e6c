#!lua flags=no-writes
-- Counts a page of a stream's entries.
--
-- Keys: stream. Arguments: from, to. Result: where to go on from (nil at the end), and the count.
local walk = require('lib.walk')

local count = 0
local cursor = walk.stream(KEYS[1], ARGV[1], ARGV[2], function()
  count = count + 1
end)
return { cursor, count }
