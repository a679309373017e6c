#!lua flags=allow-oom
-- Acts on a page of the messages that wait in a group. See `admin.waiting`. The task is one of:
--
-- - 'retry': makes delayed or suspended messages due now.
-- - 'skip': cancels the messages, so that their steps are undone and their callers are told.
-- - 'drop': cancels the messages, but undoes no step and lets their children go on.
local call = require('store.call')
local cancel = require('store.cancel')
local delayed = require('states.delayed')
local give_up = require('store.give_up')
local interrupts = require('lib.interrupts')
local lists = require('lib.lists')
local signals = require('wire.signals')
local suspended = require('states.suspended')
local unread = require('states.unread')
local versions = require('wire.versions')
local waiting = require('admin.waiting')
local waits = require('store.waits')
local keys = declare_keys('interrupts')

local TASKS = {}

-- The message is about to leave the index of waiters, and may fail before it waits again.
local function note_as_waiter(message)
  local deadline = tonumber(suspended.due_time_of(message.id) or 0)
  if deadline <= call.time() or deadline == math.huge then return end
  for _, signal in ipairs(message.signals) do
    if not versions.is_mark(signal) then
      signals.note_waiter(waits.signal_key(signal), deadline, call.time())
    end
  end
end

function TASKS.retry(messages)
  local suspended_ids = {}
  for _, message in ipairs(messages) do
    if message.state == suspended then
      note_as_waiter(message)
      suspended_ids[#suspended_ids + 1] = message.id
    else
      delayed.hasten(message.ref, call.time() - 1)
      delayed.restore(message.ref, call.time() - 1)
    end
    call.note_ready()
  end
  suspended.make_due(suspended_ids)
end

TASKS.skip = cancel.messages

function TASKS.drop(messages)
  local unread_ones, others = lists.partition(messages, function(message)
    return message.state == unread
  end)
  cancel.messages(unread_ones)
  give_up.without_undo(others)
end

local act, batch = TASKS[call.args[1]], {}
waiting.page(waiting.route(), function(message)
  waiting.count(message.state.name)
  -- Act on a head at once. The key of the next message in its chain is known only once that message
  -- has become the head.
  if message.is_keyed_as_head then return act({ message }) end
  batch[#batch + 1] = message
end)
act(batch)
if call.has_ready() then interrupts.send(keys.interrupts) end
return waiting.reply()
