-- Ends dead letters: they are redriven, undone or discarded. Messages come from `dead.load`. A
-- letter holds the whole message, so none of this needs the source stream.
local child_sets = require('store.child_sets')
local dead = require('states.dead')
local dropped = require('states.dropped')
local give_up = require('store.give_up')
local interrupts = require('lib.interrupts')
local jobs = require('store.jobs')
local journal = require('wire.journal')
local letters = require('wire.letters')
local lists = require('lib.lists')
local moved = require('store.moved')
local resumed = require('states.resumed')
local transition = require('store.transition')
local undo_state = require('wire.undo_state')
local undoing = require('states.undoing')
local keys = declare_keys('interrupts')

local redrive = {}

local function recorded(message, name)
  return (letters.get(message.stored, name))
end

local function late_lines_of(message)
  return dead.late_lines_of(message.id) or ''
end

-- `options` are the job's options as JSON, or '' if the message is not a job.
local function reopen(message, options)
  local reason = recorded(message, 'reason')
  -- The reason tells the next run that it is not the first.
  message.notes = { 'reason', reason ~= '' and reason }
  message.job = options ~= ''
    and jobs.reopen(message.id, options, {
      was_interrupted = recorded(message, 'interrupted') ~= '',
      has_thrown = reason == 'failed',
    })
  message.is_cancelled = journal.is_cancelled(message.journal)
  if message.job and message.is_cancelled then jobs.set(message.job, 'cancelled', '1') end
end

local function is_cancelled(message)
  return message.is_cancelled
end

local function send_back(messages)
  local cancelled, others = lists.partition(messages, is_cancelled)
  transition(cancelled, undoing)
  transition(others, resumed)
  if messages[1] then interrupts.send(keys.interrupts) end
end

-- Runs the messages again. A cancelled message stays cancelled, so only its undo is tried again.
function redrive.run_again(messages)
  for _, message in ipairs(messages) do
    local text = message.journal
    text = journal.is_cancelled(text) and text or journal.after_redrive(text)
    message.journal = text .. late_lines_of(message)
    reopen(message, recorded(message, 'job'))
  end
  send_back(messages)
end

-- Redrives a child that its parent has submitted again, with these new fields and job options.
function redrive.as_child(message, fields, options)
  message.fields, message.packed = fields, nil
  message.journal = journal.after_redrive(message.journal) .. late_lines_of(message)
  reopen(message, options)
  send_back({ message })
end

-- Cancels the messages of unsettled letters, so that their steps are undone. See `Passes` in
-- src/wire.
function redrive.undo(messages, passes)
  for _, message in ipairs(messages) do
    local text, ending = message.journal .. late_lines_of(message), give_up.cancellation(passes)
    ending.attempts = tonumber(recorded(message, 'attempts'))
    child_sets.cancel(message.id, undo_state.of(text).open_sets)
    message.journal = text .. journal.decision_line(ending)
    reopen(message, recorded(message, 'job'))
  end
  send_back(messages)
end

-- Deletes the letters. Their steps are not undone, and their children keep running.
function redrive.discard(messages)
  local closing = {}
  for _, message in ipairs(messages) do
    local job = recorded(message, 'job') ~= '' and jobs.find(message.id)
    if job and job.letter == message.letter and job.unsettled == '1' then
      job.letter, closing[#closing + 1] = '', job
    end
  end
  jobs.close(closing)
  transition(messages, dropped)
end

-- Unblocks an ordered key, if a dead letter of this message blocks it. The letter is kept.
function redrive.unblock_key(id)
  local message =
    { id = id, letter = moved.letter_at(moved.place_of(id)), state = dropped, job = false }
  if not message.letter then return end
  dead.unblock({ message })
  transition({ message }, dropped)
end

return redrive
