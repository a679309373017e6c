#!lua flags=no-writes
-- Reads the ordered key that a suspended parent holds, and the link to that parent's own parent.
--
-- Arguments: the parent's id, and a child set's token.
-- Result: a `BlockedParent`. It is nil if the parent doesn't wait for that set, or if a deadline or
-- a signal could wake the parent.
local call = require('store.call')
local jobs = require('store.jobs')
local journal = require('wire.journal')
local ordered_keys = require('store.ordered_keys')
local parent_link = require('admin.parent_link')
local suspended = require('states.suspended')
local versions = require('wire.versions')

local id, token = unpack(call.args)
local parent = suspended.due_time_of(id) == 'inf' and suspended.load({ id })[1]
if not parent or not journal.find(parent.journal, '{"children":"' .. token .. '"') then
  return call.reply()
end
for _, signal in ipairs(parent.signals) do
  if not versions.is_mark(signal) then return call.reply() end
end
return call.reply({ ordered_keys.held_by(id), parent_link(jobs.attach({ parent })[1].job) })
