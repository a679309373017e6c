import { BASICS, READ_ONLY, Script } from '../redis/script.js';

/**
 * Estimates a stream's size from up to 16 entries, spread over its time. `MEMORY USAGE` would need a
 * further ACL rule, and hosts may refuse it.
 *
 * Keys: stream, which may be missing or of another type.
 * Result: its bytes, and how many entries have ever been removed from it.
 */
export const MEASURE: Script = new Script(`${READ_ONLY}${BASICS}
local stream, samples, entry_overhead = KEYS[1], 16, 8
if redis.call('TYPE', stream).ok ~= 'stream' then return { 0, 0 } end
local info = by_name(redis.call('XINFO', 'STREAM', stream))
local removed = info['entries-added'] - info.length
if info.length == 0 then return { 0, removed } end

local function time_of(entry)
  return tonumber(string.match(entry[1], '^%d+'))
end

local first, last = time_of(info['first-entry']), time_of(info['last-entry'])
local entry, count, bytes = info['first-entry'], 0, 0
while entry do
  count = count + 1
  for _, field in ipairs(entry[2]) do bytes = bytes + #field end
  spend(entry[2])
  if count == samples or budget <= 0 or entry[1] == info['last-entry'][1] then break end
  local time = math.floor(first + (last - first) * count / (samples - 1))
  -- Lua can't count exactly past 2^53, which only another program's ids reach.
  local from = time > time_of(entry) and last < 2 ^ 53 and string.format('%d', time) or '(' .. entry[1]
  entry = redis.call('XRANGE', stream, from, '+', 'COUNT', 1)[1]
end
return { math.floor(info.length * (bytes / count + entry_overhead)), removed }
`);

export type MeasureReply = [bytes: number, removed: number];
