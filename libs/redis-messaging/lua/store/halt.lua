-- What keeps a take from handing out messages as usual.
local keys = declare_keys('paused', 'tripped')

-- Returns whether the group is paused, and otherwise its breaker if that is open. A caller that has
-- no breaker closes it, so that a deploy which removes the option leaves nothing waiting.
return function(has_breaker)
  if redis.call('EXISTS', keys.paused, keys.tripped) == 0 then return false end
  if redis.call('EXISTS', keys.paused) == 1 then return true end
  local breaker = require('store.breaker')
  if has_breaker then return false, breaker.find_open() end
  breaker.close()
  return false
end
