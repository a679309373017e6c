-- Returns an error if the batch's stream or queue would share keys with another. That is checked
-- for a producer's first batch, and for a batch with schedules or dedupe keys.
local names = require('wire.names')

local function find_conflict(key, is_first_batch)
  local has_schedules, has_dedupe_keys = KEYS[3] and KEYS[3] ~= key, #KEYS > 3
  if has_schedules and names.is_used(KEYS[3]) then return KEYS[3] end
  -- If other programs have made both streams, the name without braces has the dedupe keys.
  local alias = has_dedupe_keys and names.has_tag(key) and names.alias_of(key)
  if alias and names.type_of(alias) == 'stream' then return alias end
  local is_queue = string.find(ARGV[3], '"isQueue":true', 1, true)
  return names.find_conflict(key, is_queue, true) or is_first_batch and names.find_taken_helper(key)
end

return function(is_first_batch)
  local other = find_conflict(KEYS[1], is_first_batch)
  return other and redis.error_reply('NAMECLASH ' .. names.describe_conflict(KEYS[1], other))
end
