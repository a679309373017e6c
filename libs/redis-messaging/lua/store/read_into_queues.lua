-- Reads entries that the group has never read into its queues, and returns none of them.
--
-- Arguments: how many at most, the field that holds the key of an ordered group or '', and the
-- caller's `QueueRules` as JSON. Result: a `ReadReply`.
local call = require('store.call')
local consumers = require('wire.consumers')
local queued = require('states.queued')
local read_any = require('store.read_any')

return function()
  local room, ordered_by, own_rules = unpack(call.args)
  local entries, state, position, keyless =
    unpack(read_any(tonumber(room), consumers.QUEUED, ordered_by))
  queued.enter_read(entries, cjson.decode(own_rules))
  if not queued.is_empty() then call.note_ready() end
  return call.reply({ {}, state, position or false, keyless or 0, #entries })
end
