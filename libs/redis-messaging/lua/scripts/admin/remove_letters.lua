#!lua flags=allow-oom
-- Redrives, undoes or discards dead letters of one group. 'redrive' passes over a child's locked
-- letter. 'unlock and redrive' runs that letter too, unless its parent was undone. An undo discards
-- the letters that have nothing to undo.
--
-- Arguments: a `Removal`, then the letters' ids, each once. Result: a `RemovalReply`.
local budget = require('lib.budget')
local call = require('store.call')
local dead = require('states.dead')
local interrupts = require('lib.interrupts')
local lists = require('lib.lists')
local redrive = require('store.redrive')
local unsettled = require('wire.unsettled')
local keys = declare_keys('interrupts', 'cross_slot_events')

local removal, seen, messages = call.args[1], 0, {}
local is_redrive = removal == 'redrive' or removal == 'unlock and redrive'

local function is_kept_by_lock(message)
  local lock = is_redrive and dead.lock_of(message.letter)
  return lock == dead.PARENT_UNDONE or lock and removal == 'redrive'
end

while seen + 1 < #call.args and budget.is_left() do
  seen = seen + 1
  local message = dead.load(call.args[seen + 1])
  budget.spend(message and message.stored)
  if message and not is_kept_by_lock(message) then messages[#messages + 1] = message end
end

if is_redrive then
  redrive.run_again(messages)
else
  local to_undo, to_discard = lists.partition(messages, function(message)
    return removal ~= 'discard' and unsettled.of_letter(message.stored)
  end)
  redrive.undo(to_undo, removal == 'undo' and 'none' or 'all')
  redrive.discard(to_discard)
end
if call.has_ready() then interrupts.send(keys.interrupts) end
return call.reply({ seen, #messages, redis.call('EXISTS', keys.cross_slot_events) })
