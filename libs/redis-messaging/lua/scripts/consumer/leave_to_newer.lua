#!lua flags=allow-oom
-- Delays messages that began under a higher version than this consumer's, at no cost in attempts.
-- `for_newer` has them by version, and only a consumer that has that version takes from it.
--
-- Arguments, for each message: ref, delivery count, version.
local call = require('store.call')
local delayed = require('states.delayed')
local interrupts = require('lib.interrupts')
local running = require('states.running')
local transition = require('store.transition')
local keys = declare_keys('for_newer', 'interrupts')

-- If no newer consumer has taken a message by then, it falls due, and is left again.
local DELAY_MS = 60000

local messages = running.from_args(3)
for _, message in ipairs(messages) do
  message.due = call.time() + DELAY_MS
end
for _, message in ipairs(transition(messages, delayed)) do
  redis.call('ZADD', keys.for_newer, call.args[message.at + 2], message.ref)
end
redis.call('PEXPIRE', keys.for_newer, 2 * DELAY_MS)
interrupts.send(keys.interrupts)
return call.reply()
