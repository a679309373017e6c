-- Returns an error if the batch's stream or queue would share keys with another. That is checked
-- for a producer's first batch, and for a batch with dedupe keys, which the other name's could
-- match.
local names = require('wire.names')

return function()
  local key, has_dedupe_keys = KEYS[1], #KEYS > 3
  local is_queue = string.find(ARGV[3], '"isQueue":true', 1, true)
  -- If other programs have made both streams, the name without braces has the dedupe keys.
  local alias = has_dedupe_keys and names.has_tag(key) and names.alias_of(key)
  local other = alias and names.type_of(alias) == 'stream' and alias
    or names.find_conflict(key, is_queue, true)
  return other and redis.error_reply('NAMECLASH ' .. names.describe_conflict(key, other))
end
