#!lua flags=allow-oom
-- Gives up the messages whose entries a renewal has found to be gone.
--
-- Arguments: a ref and its delivery count, for each message.
local call = require('store.call')
local give_up = require('store.give_up')
local owner = require('store.owner')
local running = require('states.running')

for _, message in ipairs(owner.check(running.from_args(2))) do
  give_up.cancel(message)
end
return call.reply()
