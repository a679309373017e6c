#!lua flags=allow-oom
-- Pauses a group, or resumes it and closes its breaker. Consumers find out at their next take. The
-- interrupt makes an idle consumer take at once.
--
-- Arguments: 1 to pause. Result: 1 if it has closed the breaker.
local breaker = require('store.breaker')
local call = require('store.call')
local interrupts = require('lib.interrupts')
local keys = declare_keys('paused', 'interrupts')

interrupts.send(keys.interrupts)
if call.args[1] == '1' then
  redis.call('SET', keys.paused, 1)
  return call.reply(0)
end
redis.call('DEL', keys.paused)
return call.reply(breaker.close() and 1 or 0)
