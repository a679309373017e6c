#!lua flags=no-writes
-- Result: 1 if the stream has the group.
local call = require('store.call')
local position = require('store.position')

return call.reply(position.find_group() and 1 or 0)
