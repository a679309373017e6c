#!lua flags=no-writes
-- Reads a page of the messages that a group has read and not finished.
--
-- Arguments: the ref to go on after ('' at first), a limit, the only version to list (0 for any),
-- and then the names of the states to list (none for all).
-- Result: the ref to go on after (nil at the end), and a `PendingRow` for each message.
local budget = require('lib.budget')
local call = require('store.call')
local jobs = require('store.jobs')
local journals = require('store.journals')
local letters = require('wire.letters')
local pending_status = require('admin.pending_status')
local scan = require('store.scan')
local version_counts = require('store.version_counts')

local after, limit, wanted = call.args[1], tonumber(call.args[2]), tonumber(call.args[3])
local state_names = call.args[4] and { unpack(call.args, 4) }
local messages, rows = scan.pending_after(after, limit, state_names), {}
for i, message in ipairs(messages) do
  if not budget.is_left() then return call.reply({ messages[i - 1].ref, rows }) end
  local fields, lines = scan.fields_of(message), journals.read({ message })[1]
  budget.spend({ lines })
  local version = version_counts.version_of(message, letters.get(fields or {}, 'steps') .. lines)
  if wanted == 0 or version == wanted then
    local status, own_id = pending_status(message), jobs.own_id_of(message.id)
    rows[#rows + 1] = { message.ref, message.id, status, fields, version or false, own_id }
  end
end
return call.reply({ #messages == limit and messages[limit].ref, rows })
