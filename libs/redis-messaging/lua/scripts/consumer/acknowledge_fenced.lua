#!lua flags=allow-oom
-- Acknowledges for a group whose runs hold an ordered key or a slot. If a message is running again,
-- that run has the key or the slot now, so it is left to finish the message.
--
-- Arguments: a ref and its delivery count, for each message. Result: the first unfinished id.
local call = require('store.call')
local done = require('states.done')
local owner = require('store.owner')
local position = require('store.position')
local running = require('states.running')
local transition = require('store.transition')

local messages = owner.without_redelivered(running.from_args(2))
for _, message in ipairs(messages) do
  message.job = false
end
transition(messages, done)
return call.reply(position.first_unfinished())
