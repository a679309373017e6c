#!lua flags=allow-oom
-- Puts the outcomes of sets of children in their parent's journal, once, and wakes the parent. One
-- that is a dead letter gets them at its redrive.
--
-- Arguments: the parent's id, then for each set its token and the rest of its line's members.
local call = require('store.call')
local contents = require('store.contents')
local dead = require('states.dead')
local find = require('store.find')
local interrupts = require('lib.interrupts')
local journal = require('wire.journal')
local late_writes = require('store.late_writes')
local replicas = require('lib.replicas')
local suspended = require('states.suspended')
local waits = require('store.waits')
local keys = declare_keys('attempts', 'interrupts')

local id = call.args[1]
local parent = find.in_progress(id)
replicas.touch(keys.attempts)
local text = parent and contents.load({ parent })[1].journal or dead.late_lines_of(id)
local lines = {}
for at = 2, text and #call.args or 0, 2 do
  local token, members = call.args[at], call.args[at + 1]
  -- The token of a child that was redriven on its own starts with that of its first set.
  local is_awaited = not parent or journal.has_set(text, string.match(token, '^[^/]*'))
  if is_awaited and not journal.outcomes_line(text, token) then
    lines[#lines + 1] = string.format('{"ended":"%s","at":%d,', token, call.time()) .. members
  end
end
if lines[1] then
  late_writes.add(id, parent, table.concat(lines, '}\n') .. '}\n')
  suspended.make_due({ id }, waits.gathering_time(journal.count_open_sets(text) - #lines))
  interrupts.send(keys.interrupts)
end
return call.reply()
