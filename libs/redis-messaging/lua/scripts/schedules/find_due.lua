#!lua flags=no-writes
-- Reads the rows that are due, earliest first, and passes over those of stalled streams. Such rows
-- gather at the head of the index, so the caller keeps a bookmark: how many there are, and the last
-- of them. The script starts there, unless a row before the bookmark has come or gone.
--
-- Keys: the schedule index.
-- Arguments: the runtime's skew, the bookmark's count and row, then the stalled streams.
-- Result: rows and their times in turn, the ms until the first row that it did not get to is due,
-- the time, and the new bookmark.
local clock = require('lib.clock')
local flat = require('lib.flat')

local MOST_ROWS = 500
local MOST_SCANNED = 5000

local index, time = KEYS[1], clock.now() + ARGV[1]
local passed, last_passed = tonumber(ARGV[2]), ARGV[3]
if passed > 0 and redis.call('ZRANK', index, last_passed) ~= passed - 1 then
  passed, last_passed = 0, ''
end
local is_stalled = {}
for at = 4, #ARGV do
  is_stalled[ARGV[at]] = true
end

local due, rank = {}, passed
local limit = math.min(redis.call('ZCOUNT', index, '-inf', '(' .. time), rank + MOST_SCANNED)

local function is_full()
  return #due == 2 * MOST_ROWS
end

while rank < limit and not is_full() do
  local page =
    redis.call('ZRANGE', index, rank, math.min(rank + MOST_ROWS, limit) - 1, 'WITHSCORES')
  for i = 1, #page, 2 do
    if is_full() then break end
    local row, row_time = page[i], page[i + 1]
    rank = rank + 1
    if not is_stalled[string.match(row, ' (.*)') or ''] then
      flat.append(due, row, row_time)
    elseif #due == 0 then
      passed, last_passed = rank, row
    end
  end
end
local _, next_due = unpack(redis.call('ZRANGE', index, rank, rank, 'WITHSCORES'))
local next_due_in = next_due and math.max(next_due - time + 1, 0) or false
return { due, next_due_in, time, { passed, last_passed } }
