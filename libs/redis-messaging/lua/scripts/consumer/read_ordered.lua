#!lua flags=allow-oom
-- Reads for an ordered group. An entry whose key is free becomes that key's head and is returned.
-- Any other is blocked until those before it have ended.
--
-- Arguments: how many to return at most, and the field that holds the key. Result: a `ReadReply`.
local call = require('store.call')
local read_ordered = require('store.read_ordered')

return call.reply(read_ordered(tonumber(call.args[1]), call.consumer, call.args[2]))
