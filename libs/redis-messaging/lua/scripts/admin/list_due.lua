#!lua flags=no-writes
-- Lists one stream's schedule ids among a page of the rows that are due.
--
-- Keys: the schedule index. Arguments: the runtime's skew, the stream's key, and the first rank.
-- Result: the rank of the next page (nil at the end), and the ids.
local clock = require('lib.clock')

local PAGE = 1000

local index, time, ending, first = KEYS[1], clock.now() + ARGV[1], ' ' .. ARGV[2], tonumber(ARGV[3])
local due_count, ids = redis.call('ZCOUNT', index, '-inf', '(' .. time), {}
local last = math.min(first + PAGE, due_count) - 1
for _, row in ipairs(first <= last and redis.call('ZRANGE', index, first, last) or {}) do
  local id = string.match(row, '^%S*')
  if row == id .. ending then ids[#ids + 1] = id end
end
return { last + 1 < due_count and last + 1, ids }
