#!lua flags=allow-oom
-- Reads jobs from a queue's list, unless the queue is paused.
--
-- Arguments: how many at most. Result: a `ReadReply`.
local call = require('store.call')
local read = require('store.read')

return call.reply(read.list(tonumber(call.args[1]), call.consumer))
