#!lua flags=allow-oom
-- Puts rows in the schedule index. A row only ever moves earlier, so a repeated or a late call is
-- harmless.
--
-- Keys: the schedule index.
-- Arguments: the runtime's skew, then for each row its name, its due time ('' for now), a delay
-- after that, and a margin.
-- Result: for each row, its due time without the margin, and the ms until then.
local clock = require('lib.clock')

local index, time, results = KEYS[1], clock.now() + ARGV[1], {}

for at = 2, #ARGV, 4 do
  local row, start, delay, margin = unpack(ARGV, at, at + 3)
  local due = (tonumber(start) or time) + delay
  local score = tonumber(margin) > 0 and math.max(due, time) + margin or due
  score = math.min(score, tonumber(redis.call('ZSCORE', index, row) or score))
  -- The first pair makes this a write even if the row stays, so that a WAIT covers the row.
  redis.call('ZADD', index, 'inf', row, score, row)
  results[#results + 1] = { due, due - time }
end
return results
