-- Moves messages from their states to another. Every change of state goes through here.
-- docs/internals/states.md has the table of states, and says what a state's file provides.
local call = require('store.call')
local jobs = require('store.jobs')
local lists = require('lib.lists')
local moved = require('store.moved')
local ordered_keys = require('store.ordered_keys')
local owner = require('store.owner')
local pending = require('store.pending')
local slots = require('store.slots')

local NONE = {}

local function is_trimmed(message)
  return message.is_trimmed and not message.ending
end

local function leave(messages)
  while messages[1] do
    local state, same, others = messages[1].state, messages, NONE
    for i = 2, #messages do
      if messages[i].state ~= state then
        same, others = lists.partition(messages, function(message)
          return message.state == state
        end)
        break
      end
    end
    if state.leave then state.leave(same) end
    messages = others
  end
end

-- A message keeps its ordered key while it is stored anywhere, under any entry.
local function free_keys(messages)
  if not ordered_keys.are_in_use() then return end
  local ended = {}
  local places = moved.is_empty() and {} or moved.places_of(messages)
  for i = 1, #messages do
    local message = messages[i]
    local has_other_entry = message.ref ~= message.id and pending.row(message.id)
    if not places[i] and not has_other_entry then ended[#ended + 1] = message end
  end
  if ordered_keys.pass_on(ended) then call.note_ready() end
end

-- Returns the messages that are now in the state `to`. It leaves out those that are no longer the
-- caller's. It gives up messages whose entry is gone, and those whose job has a pending cancel.
return function(messages, to)
  messages = owner.check(messages)
  if #messages == 0 then return messages end
  local with_jobs = to.update_jobs and lists.having(jobs.attach(messages), 'job') or NONE
  local cancelled, trimmed = NONE, NONE
  if to.yields_to_cancel and #with_jobs > 0 then
    cancelled, messages = lists.partition(messages, jobs.is_cancel_due)
  end

  -- Redis rolls nothing back, so a message is in its new state before it leaves the old one.
  if to.enter then to.enter(messages) end
  if to.enter and #lists.having(messages, 'is_trimmed') > 0 then
    trimmed, messages = lists.partition(messages, is_trimmed)
  end
  leave(messages)
  if not to.is_pending then
    require('store.entries').finish(lists.having(messages, 'ref'))
    free_keys(messages)
  end
  if not to.holds_slot then slots.free(messages) end
  if #with_jobs > 0 then to.update_jobs(lists.having(messages, 'job')) end
  for i = 1, #messages do
    messages[i].state = to
  end

  for _, message in ipairs(cancelled) do
    require('store.give_up').cancel(message)
  end
  for _, message in ipairs(trimmed) do
    -- XCLAIM also skips an entry that is no longer pending, so check that it was really trimmed.
    require('store.contents').load({ message })
    if message.is_trimmed then
      require('store.give_up').as(message, { has_run = not to.is_pending })
    end
  end
  return messages
end
