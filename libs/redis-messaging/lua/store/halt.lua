-- Checks for a pause or an open breaker, either of which stops a take from working as usual.
local keys = declare_keys('paused', 'tripped')

-- Returns whether the group is paused and, if it is not, the breaker if that is open. `open_for` is
-- nil if the caller has no breaker option. An open breaker is then closed, so that a deploy which
-- removes the option leaves no messages waiting.
return function(open_for)
  if redis.call('EXISTS', keys.paused, keys.tripped) == 0 then return false end
  if redis.call('EXISTS', keys.paused) == 1 then return true end
  local breaker = require('store.breaker')
  if not open_for then
    breaker.close()
    return false
  end
  local open = breaker.find_open()
  breaker.limit_period(open, open_for)
  return false, open
end
