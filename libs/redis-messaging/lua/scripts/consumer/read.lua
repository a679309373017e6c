#!lua flags=allow-oom
-- Reads entries that the group has never read, unless it is paused.
--
-- Arguments: how many at most. Result: a `ReadReply`.
local call = require('store.call')
local read = require('store.read')

return call.reply(read.stream(tonumber(call.args[1]), call.consumer))
