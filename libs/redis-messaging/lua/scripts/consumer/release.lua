#!lua flags=allow-oom
-- Gives unstarted messages back to the group.
--
-- Arguments: a ref and its delivery count, for each message.
local call = require('store.call')
local released = require('states.released')
local running = require('states.running')
local transition = require('store.transition')

transition(running.from_args(2), released)
return call.reply()
