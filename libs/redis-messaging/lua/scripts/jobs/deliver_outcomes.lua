#!lua flags=allow-oom
-- Puts the outcomes of a set of children in their parent's journal, once, and wakes the parent. One
-- that is a dead letter gets them at its redrive.
--
-- Arguments: the parent's id, the set's token, and the rest of the line's members as JSON.
local call = require('store.call')
local contents = require('store.contents')
local dead = require('states.dead')
local find = require('store.find')
local interrupts = require('lib.interrupts')
local journal = require('wire.journal')
local late_writes = require('store.late_writes')
local replicas = require('lib.replicas')
local suspended = require('states.suspended')
local keys = declare_keys('attempts', 'interrupts')

local id, token, members = unpack(call.args)
local parent = find.in_progress(id)
replicas.touch(keys.attempts)
local text = parent and contents.load({ parent })[1].journal or dead.late_lines_of(id)
-- The token of a child that was redriven on its own starts with that of its first set.
local set_line = '{"children":"' .. string.match(token, '^[^/]*') .. '"'
local is_awaited = text and (not parent or journal.find(text, set_line))
if is_awaited and not journal.outcomes_line(text, token) then
  local line = string.format('{"ended":"%s","at":%d,', token, call.time()) .. members .. '}\n'
  late_writes.add(id, parent, line)
  suspended.make_due({ id })
  interrupts.send(keys.interrupts)
end
return call.reply()
