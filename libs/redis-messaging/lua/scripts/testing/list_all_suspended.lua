#!lua flags=no-writes
-- Lists every suspended message of a group.
--
-- Result: a `Row` for each.
local call = require('store.call')
local suspended = require('states.suspended')
local keys = declare_keys('suspended')

local rows = {}
for i, id in ipairs(redis.call('HKEYS', keys.suspended)) do
  local message = suspended.load({ id })[1]
  rows[i] = { id, suspended.due_time_of(id) or 'inf', message.fields, message.journal }
end
return call.reply(rows)
