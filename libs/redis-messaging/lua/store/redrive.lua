-- Ends a dead letter: it is redriven, undone or discarded. Each takes a message of `dead.load`. A
-- letter holds the whole message, so none of this needs the source stream.
local child_sets = require('store.child_sets')
local dead = require('states.dead')
local dropped = require('states.dropped')
local give_up = require('store.give_up')
local jobs = require('store.jobs')
local journal = require('wire.journal')
local letters = require('wire.letters')
local moved = require('store.moved')
local resumed = require('states.resumed')
local transition = require('store.transition')
local undo_state = require('wire.undo_state')
local undoing = require('states.undoing')

local redrive = {}

local function recorded(message, name)
  return (letters.get(message.stored, name))
end

local function late_lines_of(message)
  return dead.late_lines_of(message.id) or ''
end

-- `options` are its job's, as JSON, or '' if it is no job.
local function send_back(message, options)
  local reason = recorded(message, 'reason')
  -- The reason tells the next run that it is not the first.
  message.notes = { 'reason', reason ~= '' and reason }
  message.job = options ~= ''
    and jobs.reopen(message.id, options, {
      was_interrupted = recorded(message, 'interrupted') ~= '',
      has_thrown = reason == 'failed',
    })
  local is_cancelled = journal.is_cancelled(message.journal)
  if message.job and is_cancelled then jobs.set(message.job, 'cancelled', '1') end
  transition({ message }, is_cancelled and undoing or resumed)
end

-- Runs the message again. A cancelled one keeps its decision, so it only tries its undo again.
function redrive.run_again(message)
  local text = message.journal
  text = journal.is_cancelled(text) and text or journal.after_redrive(text)
  message.journal = text .. late_lines_of(message)
  send_back(message, recorded(message, 'job'))
end

-- The same for a child whose parent submits it again, with these fields and job options.
function redrive.as_child(message, fields, options)
  message.fields, message.packed = fields, nil
  message.journal = journal.after_redrive(message.journal) .. late_lines_of(message)
  send_back(message, options)
end

-- Cancels the message of an unsettled letter. See `Passes` in src/wire.
function redrive.undo(message, passes)
  local text, ending = message.journal .. late_lines_of(message), give_up.cancellation(passes)
  ending.attempts = tonumber(recorded(message, 'attempts'))
  child_sets.cancel(message.id, undo_state.of(text).open_sets)
  message.journal = text .. journal.decision_line(ending)
  send_back(message, recorded(message, 'job'))
end

-- Its steps stay as they are, and its children go on.
function redrive.discard(message)
  local job = recorded(message, 'job') ~= '' and jobs.find(message.id)
  if job and job.letter == message.letter and job.unsettled == '1' then
    job.letter = ''
    jobs.close({ job })
  end
  transition({ message }, dropped)
end

-- Lets an ordered key go on, if a dead letter of this message blocks it. The letter stays.
function redrive.unblock_key(id)
  local message =
    { id = id, letter = moved.letter_at(moved.place_of(id)), state = dropped, job = false }
  if not message.letter then return end
  dead.unblock(message)
  transition({ message }, dropped)
end

return redrive
