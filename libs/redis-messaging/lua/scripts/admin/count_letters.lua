#!lua flags=allow-oom
-- @read-mostly
-- Reads the number of dead letters of each group. If counts are passed and their sum is the
-- stream's length, it stores them. Stored counts only save a scan, so a refused write is ignored.
--
-- Keys: dead letters, their counts. Arguments: a group and its count, for each group.
-- Result: the same pairs, or nil if they don't add up, because another program changed the stream.
local letters, letter_counts = unpack(KEYS)
local length = redis.call('XLEN', letters)
if length == 0 then redis.pcall('DEL', letter_counts) end

local counts, total = #ARGV > 0 and ARGV or redis.call('HGETALL', letter_counts), 0
for i = 2, #counts, 2 do
  total = total + counts[i]
end
if total ~= length then return false end

if #ARGV > 0 then
  redis.pcall('DEL', letter_counts)
  redis.pcall('HSET', letter_counts, unpack(ARGV))
end
return counts
