#!lua flags=no-writes
-- Reads a page of the messages that a group has read and not finished.
--
-- Arguments: the ref to go on after ('' at first), a limit, and 1 for the delayed messages only.
-- Result: 1 if there may be more, and a `PendingRow` for each.
local budget = require('lib.budget')
local call = require('store.call')
local delayed = require('states.delayed')
local pending_status = require('admin.pending_status')
local scan = require('store.scan')

local after, limit, state = call.args[1], tonumber(call.args[2]), call.args[3] == '1' and delayed
local messages, rows = scan.pending_after(after, limit, state), {}
for i, message in ipairs(messages) do
  if not budget.is_left() then break end
  rows[i] = { message.ref, message.id, pending_status(message), scan.fields_of(message) }
end
return call.reply({ (#rows < #messages or #messages == limit) and 1 or 0, rows })
