-- Finds a message, and tells its state.
local consumers = require('wire.consumers')
local ids = require('lib.ids')
local moved = require('store.moved')
local pending = require('store.pending')
local position = require('store.position')
local refs = require('store.refs')
local skipped = require('store.skipped')
local suspended = require('states.suspended')

local find = {}

-- The state of a pending entry, by the name of its consumer. Any other name belongs to a process.
local STATES = {
  [consumers.BLOCKED] = require('states.blocked'),
  [consumers.QUEUED] = require('states.queued'),
  [consumers.RELEASED] = require('states.released'),
  [consumers.DELAYED] = require('states.delayed'),
}

local group

-- The state of the entries that a consumer holds.
function find.state_under(consumer)
  return STATES[consumer] or require('states.running')
end

local function with_state(row, id)
  row.id, row.state = id, find.state_under(row.consumer)
  return row
end

-- Builds messages from rows of XPENDING. `mark` is the prefix of their stream's refs.
function find.in_rows(rows, mark)
  local messages = {}
  for i, row in ipairs(rows) do
    messages[i] = with_state(pending.name_row(row, mark))
  end
  return moved.identify(messages)
end

-- The message of an entry that is pending, or else in the redriven stream.
function find.at(ref, id)
  local row = pending.row(ref)
  local message = row and with_state(row, id)
    or { ref = ref, id = id, state = require('states.resumed') }
  return id and message or moved.identify({ message })[1]
end

-- The message with this id, if the group has read it and has not ended it.
function find.in_progress(id)
  local place = moved.place_of(id)
  local message = suspended.load({ id })[1]
  if message then return message end
  if place and refs.is_redriven(place) and refs.entry(place) then return find.at(place, id) end
  local row = pending.row(id)
  return row and with_state(row, id)
end

-- Like `find.in_progress`, but also finds an unread message. Returns nil for a message that has
-- ended, including a dead letter, which `states.dead` loads by the letter's id.
function find.by_id(id)
  local message = find.in_progress(id)
  if message then return message end
  group = group or position.find_group()
  if not group or not ids.is_before(group['last-delivered-id'], id) then return nil end
  local entry = not skipped.is_passed_over(id) and refs.entry(id)
  return entry and { id = id, state = require('states.unread'), fields = entry[2], journal = '' }
    or nil
end

return find
