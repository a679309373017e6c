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

local function has_entry(message)
  return message.ref
end

local function has_job(message)
  return message.job
end

local function is_trimmed(message)
  return message.is_trimmed and not message.ending
end

local function leave(messages)
  local by_state = {}
  for _, message in ipairs(messages) do
    local state = message.state
    if state.leave then
      by_state[state] = by_state[state] or {}
      table.insert(by_state[state], message)
    end
  end
  for state, members in pairs(by_state) do
    state.leave(members)
  end
end

-- A message keeps its ordered key while it is stored anywhere, under any entry.
local function free_keys(messages)
  if not ordered_keys.are_in_use() then return end
  local ended = {}
  for i, place in ipairs(moved.places_of(messages)) do
    local message = messages[i]
    local has_other_entry = message.ref ~= message.id and pending.row(message.id)
    if not place and not has_other_entry then ended[#ended + 1] = message end
  end
  if ordered_keys.pass_on(ended) then call.note_ready() end
end

-- Returns the messages that are now in the state `to`. It leaves out those that are no longer the
-- caller's. It gives up those whose entry is gone, and those whose job's cancel is due.
return function(messages, to)
  messages = owner.check(messages)
  if #messages == 0 then return messages end
  if to.update_jobs then jobs.attach(messages) end
  local cancelled = {}
  if to.yields_to_cancel then
    cancelled, messages = lists.partition(messages, jobs.is_cancel_due)
  end

  -- Redis rolls nothing back, so a message is in its new state before it leaves the old one.
  if to.enter then to.enter(messages) end
  local trimmed, entered = lists.partition(messages, is_trimmed)
  leave(entered)
  if not to.is_pending then
    require('store.entries').finish((lists.partition(entered, has_entry)))
    free_keys(entered)
  end
  if not to.holds_slot then slots.free(entered) end
  if to.update_jobs then to.update_jobs((lists.partition(entered, has_job))) end
  for _, message in ipairs(entered) do
    message.state = to
  end

  for _, list in ipairs({ cancelled, trimmed }) do
    for _, message in ipairs(list) do
      require('store.give_up').cancel(message)
    end
  end
  return entered
end
