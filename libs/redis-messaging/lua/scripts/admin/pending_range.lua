#!lua flags=allow-oom
-- Does one step of a group's move, for a page of the source stream's pending messages.
--
-- Arguments: from, to, and a `PendingAction`.
-- Result: where to go on from (nil at the end), and how many messages the action has counted.
local attempts = require('store.attempts')
local blocked = require('states.blocked')
local budget = require('lib.budget')
local call = require('store.call')
local dropped = require('states.dropped')
local generations = require('store.generations')
local ids = require('lib.ids')
local journals = require('store.journals')
local lists = require('lib.lists')
local ordered_keys = require('store.ordered_keys')
local position = require('store.position')
local queued = require('states.queued')
local refs = require('store.refs')
local released = require('states.released')
local scan = require('store.scan')
local skipped = require('store.skipped')
local transition = require('store.transition')
local unread = require('states.unread')
local keys = declare_keys('paused')

local PAGE = 500

local from, to, action = unpack(call.args)
local group = position.find_group()
if not group then return call.reply({ false, 0 }) end

local function has_entry(message)
  local entry = refs.entry(message.ref)
  budget.spend(entry and entry[2])
  return entry ~= nil
end

local function waits_to_start(message)
  return message.state == blocked or message.state == queued or message.state == released
end

-- Sets `is_unstarted` on the messages that were read and have never run.
local function mark_unstarted(messages)
  local waiting, without_attempts = lists.partition(messages, waits_to_start), {}
  for i, record in ipairs(attempts.read(waiting)) do
    if not record then without_attempts[#without_attempts + 1] = waiting[i] end
  end
  for i, text in ipairs(journals.read(without_attempts)) do
    without_attempts[i].is_unstarted = text == ''
  end
end

local function is_unstarted(message)
  return message.is_unstarted
end

-- Whether the message can be made unread again, so that it runs once, in stream order. The messages
-- of an ordered key are made unread starting from the head. If the head has followers, the group
-- must be paused, or a consumer could start the followers between two calls. A message whose entry
-- was trimmed stays pending, to become a dead letter.
local function can_be_unread(message)
  if not message.is_unstarted then return false end
  if not ids.is_before(group['last-delivered-id'], message.id) then return false end
  if ordered_keys.held_by(message.id) then
    local is_paused = redis.call('EXISTS', keys.paused) == 1
    if not is_paused and ordered_keys.has_followers(message.id) then return false end
  elseif message.state == blocked then
    return false
  end
  return has_entry(message)
end

-- A replay then passes over the entry, even if the message ends before the replay gets there.
local function pass_over(message)
  skipped.pass_over(message.id)
end

-- Each move back has a number. A message that was pending at this move is recorded as an original
-- run and not a replay, so that its steps can still be undone.
local move
local function mark_original(message)
  if not generations.is_replay(message, move - 1) then
    generations.remember(message.id, 'original', move, 'noted')
  end
end

-- `visit` returns whether to count a message. If the action has a `to`, the counted messages move
-- to that state.
local ACTIONS = {
  ['count'] = { visit = has_entry },
  ['count-unstarted'] = { visit = is_unstarted, needs_marks = true },
  ['skip-unstarted'] = { visit = is_unstarted, needs_marks = true, to = dropped },
  ['unread-unstarted'] = { visit = can_be_unread, needs_marks = true, to = unread },
  ['pass-over'] = { visit = pass_over },
  ['mark-originals'] = { visit = mark_original },
}

if action == 'mark-originals' then
  move = (generations.recall('moves back') or 0) + (from == '-' and 1 or 0)
  generations.remember('moves', 'back', move, 'noted')
end

local step, messages = ACTIONS[action], scan.pending_between(from, to, PAGE)
if step.needs_marks then mark_unstarted(messages) end

local is_ordered = step.to and ordered_keys.are_in_use()
local cursor, count, batch = false, 0, {}
for i, message in ipairs(messages) do
  if step.visit(message) then
    -- The skipped message's job is not ended here. A later repair ends it, with the reason that it
    -- was skipped.
    count, message.job = count + 1, false
    -- Move a head at once, so that its follower has become the head by the time it is visited.
    if is_ordered and ordered_keys.held_by(message.id) then
      transition({ message }, step.to)
    else
      batch[#batch + 1] = message
    end
  end
  if i == PAGE or not budget.is_left() then
    cursor = '(' .. message.id
    break
  end
end
if step.to then transition(batch, step.to) end
return call.reply({ cursor, count })
