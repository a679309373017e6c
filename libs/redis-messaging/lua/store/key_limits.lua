-- The limits that a group's `rules` set for each key. A key is named as in `wire.queue_members`.
local slots = require('store.slots')
local starts = require('lib.starts')
local keys = declare_keys('key_starts_prefix')

local key_limits = {}

function key_limits.lacks_slot(rules, key)
  return rules.keyConcurrency and slots.count_of(key) >= rules.keyConcurrency
end

-- The ms until the key's rate limit allows a start.
function key_limits.wait(rules, key)
  return rules.keyRateLimit and starts.wait(keys.key_starts_prefix .. key, rules.keyRateLimit) or 0
end

-- Counts a delivered message against its key's limits. It counts against the rate limit only if
-- `will_run(message)`.
function key_limits.count(rules, key, message, will_run)
  if rules.keyConcurrency then slots.take(message.ref, key) end
  if rules.keyRateLimit and will_run(message) then
    starts.add(keys.key_starts_prefix .. key, rules.keyRateLimit, 1)
  end
end

return key_limits
