#!lua flags=no-writes
-- Reads a page of the messages that a group has read and not finished.
--
-- Arguments: the ref to go on after ('' at first), a limit, and 1 for the delayed messages only.
-- Result: 1 if there may be more, and a `PendingRow` for each.
local budget = require('lib.budget')
local call = require('store.call')
local contents = require('store.contents')
local delayed = require('states.delayed')
local letters = require('wire.letters')
local pending_status = require('admin.pending_status')
local position = require('store.position')
local scan = require('store.scan')

local after, limit, state = call.args[1], tonumber(call.args[2]), call.args[3] == '1' and delayed
local messages, rows = position.find_group() and scan.pending_after(after, limit, state) or {}, {}
for i, message in ipairs(messages) do
  if not budget.is_left() then break end
  contents.load({ message })
  budget.spend_bytes(#message.journal)
  message.journal = ''
  local fields = not message.is_trimmed and letters.fields_for(message)
  rows[i] = { message.ref, message.id, pending_status(message), fields }
end
return call.reply({ (#rows < #messages or #messages == limit) and 1 or 0, rows })
