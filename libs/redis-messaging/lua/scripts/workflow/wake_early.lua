#!lua flags=allow-oom
-- Adds a line to a suspended message's journal, and makes it due.
--
-- Arguments: its id, the line.
local call = require('store.call')
local find = require('store.find')
local late_writes = require('store.late_writes')
local suspended = require('states.suspended')

local id, line = unpack(call.args)
late_writes.add(id, find.in_progress(id), line)
if suspended.make_due({ id }) > 0 then call.note_ready() end
return call.reply()
