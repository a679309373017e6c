#!lua flags=allow-oom
-- Removes rows from the schedule index, or puts them off. If a row's time has changed since it was
-- read, the row has been indexed again, and stays.
--
-- Keys: the schedule index.
-- Arguments: the runtime's skew, then for each row its name, the time that was read, and its new
-- time (0 to remove it).
-- Result: the ms until the first row is due, or nil if there is none.
local clock = require('lib.clock')

-- A Cluster node whose clock is behind says "not yet" to a row that is due. It is asked this often.
local CLOCK_GAP_PAUSE_MS = 100

local index, time = KEYS[1], clock.now() + ARGV[1]
local rows_left = redis.call('ZCARD', index)

for at = 2, #ARGV, 3 do
  local row, time_read, due = ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  local is_unchanged = tonumber(redis.call('ZSCORE', index, row) or '') == time_read
  if is_unchanged and due == 0 then
    rows_left = rows_left - redis.call('ZREM', index, row)
    -- While its slot migrates, Redis refuses any use of a key that the script has emptied.
    if rows_left == 0 then return false end
  elseif is_unchanged then
    local is_overdue = due < time - CLOCK_GAP_PAUSE_MS
    redis.call('ZADD', index, is_overdue and time + CLOCK_GAP_PAUSE_MS or due, row)
  end
end
local _, first_due = unpack(redis.call('ZRANGE', index, 0, 0, 'WITHSCORES'))
return first_due and math.max(first_due - time + 1, 0) or false
