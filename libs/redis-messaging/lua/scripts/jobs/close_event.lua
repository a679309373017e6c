#!lua flags=allow-oom
-- Removes a cross-slot event that has been delivered, unless it has come again since it was read.
--
-- Arguments: its name and its value.
local call = require('store.call')
local child_sets = require('store.child_sets')
local keys = declare_keys('cross_slot_events')

local name, value = unpack(call.args)
if redis.call('HGET', keys.cross_slot_events, name) == value then
  redis.call('HDEL', keys.cross_slot_events, name)
  local token = string.match(name, '^ended:(.*)')
  if token then child_sets.close(token) end
end
return call.reply()
