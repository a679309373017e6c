#!lua flags=allow-oom
-- Pauses a group, or resumes it and closes its breaker. Its consumers find out at their next take.
--
-- Arguments: 1 to pause.
local breaker = require('store.breaker')
local call = require('store.call')
local keys = declare_keys('paused')

if call.args[1] == '1' then
  redis.call('SET', keys.paused, 1)
else
  redis.call('DEL', keys.paused)
  breaker.close()
end
return call.reply()
