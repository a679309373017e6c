#!lua flags=no-writes
-- Reads the rows that are due, earliest first, and passes over those of some streams. The caller
-- keeps a bookmark: how many rows it has passed over, and the last of them. The script starts after
-- that row. If that row has gone, or a new row has come before it, the script starts at the head.
--
-- Keys: the schedule index.
-- Arguments: the runtime's skew, the bookmark's count and row, then the streams.
-- Result: rows and their times in turn, the ms until the first row that it did not get to is due,
-- the time, and the new bookmark.
local clock = require('lib.clock')
local flat = require('lib.flat')
local schedules = require('wire.schedules')

local MOST_ROWS = schedules.ROWS_PER_LOOK
local MOST_SCANNED = 10000

local index, time = KEYS[1], clock.now() + ARGV[1]
local passed, last_passed = tonumber(ARGV[2]), ARGV[3]
local bookmark_rank = passed > 0 and redis.call('ZRANK', index, last_passed)
if bookmark_rank and bookmark_rank < passed then
  passed = bookmark_rank + 1
else
  passed, last_passed = 0, ''
end
local is_passed_over = {}
for at = 4, #ARGV do
  is_passed_over[ARGV[at]] = true
end

local find = string.find
-- The space and the stream that end the last row that was passed over.
local last_ending

-- Most rows are of the same stream as the last. Finding that makes no string, which is much faster.
local function should_pass(row)
  local space = find(row, ' ', 1, true) or #row
  if last_ending and #row - space + 1 == #last_ending and find(row, last_ending, space, true) then
    return true
  end
  if not is_passed_over[string.sub(row, space + 1)] then return false end
  last_ending = string.sub(row, space)
  return true
end

local due, rank = {}, passed
local limit = math.min(redis.call('ZCOUNT', index, '-inf', '(' .. time), rank + MOST_SCANNED)

while rank < limit and #due < MOST_ROWS do
  for _, row in ipairs(redis.call('ZRANGE', index, rank, math.min(rank + MOST_ROWS, limit) - 1)) do
    rank = rank + 1
    if not should_pass(row) then
      due[#due + 1] = row
      if #due == MOST_ROWS then break end
    elseif not due[1] then
      passed, last_passed = rank, row
    end
  end
end

local rows = {}
for i, row_time in ipairs(due[1] and redis.call('ZMSCORE', index, unpack(due)) or {}) do
  flat.append(rows, due[i], row_time)
end
local _, next_due = unpack(redis.call('ZRANGE', index, rank, rank, 'WITHSCORES'))
local next_due_in = next_due and math.max(next_due - time + 1, 0) or false
return { rows, next_due_in, time, { passed, last_passed } }
