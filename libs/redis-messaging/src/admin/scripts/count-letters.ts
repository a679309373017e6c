import { ReadMostlyScript } from '../../redis/script.js';
import { ALLOW_OOM, type Script } from '../../redis/script.js';

/**
 * Reads the number of dead letters of each group. Given new counts that add up, it stores those.
 * They only save a scan, so a server that refuses writes still answers.
 *
 * Keys: dead letters, their counts. Arguments: a group and its count, for each group.
 * Result: the same pairs, or nil where they don't add up, because another program changed the stream.
 */
export const COUNT_LETTERS: Script = new ReadMostlyScript(`${ALLOW_OOM}
local dlq, dlq_counts = unpack(KEYS)
local length = redis.call('XLEN', dlq)
if length == 0 then redis.pcall('DEL', dlq_counts) end

local counts = #ARGV > 0 and ARGV or redis.call('HGETALL', dlq_counts)
local total = 0
for i = 2, #counts, 2 do total = total + counts[i] end
if total ~= length then return false end

if #ARGV > 0 then
  redis.pcall('DEL', dlq_counts)
  redis.pcall('HSET', dlq_counts, unpack(ARGV))
end
return counts
`);
