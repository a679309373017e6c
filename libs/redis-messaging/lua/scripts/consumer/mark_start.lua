#!lua flags=allow-oom
-- Marks a message that may kill its process as about to run. See `store.recovery`.
--
-- Arguments: ref, delivery count, and the mark: 'started', or 'alone' if nothing else runs.
-- Result: 1 if it was marked.
local attempts = require('store.attempts')
local call = require('store.call')
local owner = require('store.owner')

local ref, count, mark = unpack(call.args)
local message = owner.check({ { ref = ref, fence = tonumber(count) } })[1]
if not message then return call.reply(0) end
message.attempts = attempts.of(ref)
message.attempts[mark] = true
attempts.save({ message })
return call.reply(1)
