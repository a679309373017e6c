-- Ends a job or a message from outside its run.
local budget = require('lib.budget')
local call = require('store.call')
local contents = require('store.contents')
local dead = require('states.dead')
local dropped = require('states.dropped')
local failures = require('wire.failures')
local find = require('store.find')
local give_up = require('store.give_up')
local interrupts = require('lib.interrupts')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local lists = require('lib.lists')
local position = require('store.position')
local redrive = require('store.redrive')
local refs = require('store.refs')
local skipped = require('store.skipped')
local transition = require('store.transition')
local undo_state = require('wire.undo_state')
local unread = require('states.unread')
local unsettled = require('wire.unsettled')
local keys = declare_keys('interrupts')

local cancel = {}

local GONE = {
  removed = 'The group was removed before it had finished the job.',
  trimmed = 'The entry was removed from the stream before the group had run it.',
  skipped = 'The group was moved past the job, or another program acknowledged it.',
}

local function end_as_gone(job)
  local has_entry = refs.entry(job.id)
  local reason = not position.find_group() and 'removed'
    or (has_entry or job.attempt) and 'skipped'
    or 'trimmed'
  -- Its caller is told that it has failed, so it must not run if the group comes back.
  if reason == 'removed' and has_entry then
    skipped.add(job.id)
    skipped.expire()
  end
  local ending = {
    reason = reason,
    failure = failures.of('Error', GONE[reason]),
    has_effects = reason == 'skipped' or job.attempt,
  }
  transition({ { id = job.id, state = dropped, job = job, ending = ending } }, dropped)
end

-- Returns the message of an open job. If the message has vanished without any script noticing, as
-- when it was trimmed, this ends the job and returns nil.
function cancel.message_or_end(job)
  budget.spend()
  local message = find.by_id(job.id)
  if not message then return end_as_gone(job) end
  if message.state == unread then budget.spend(message.fields) end
  message.job = job
  return message
end

-- The steps that put a message past its point of no return.
function cancel.barriers_of(message)
  return undo_state.of(contents.load({ message })[1].journal).barriers
end

-- Marks a job as cancelled, unless it is past its point of no return.
local function may_cancel(message)
  local job = message.job
  if job and not job.cancelled and #cancel.barriers_of(message) > 0 then return false end
  if job then jobs.set(job, 'cancelled', '1') end
  return true
end

-- Cancels messages that have not ended, and returns how many it cancelled. A running job is only
-- marked as cancelled. Its consumer polls for the mark, and its next transition checks the mark
-- too.
function cancel.messages(messages)
  local cancelled, dropping, giving_up = lists.partition(jobs.attach(messages), may_cancel), {}, {}
  for _, message in ipairs(cancelled) do
    local job = message.job
    if message.state == unread then
      message.ending = { reason = 'cancelled', failure = failures.CANCELLED }
      dropping[#dropping + 1] = message
    elseif not (job and (job.undoing or job.state == 'running')) then
      giving_up[#giving_up + 1] = message
    end
  end
  transition(dropping, dropped)
  give_up.cancel_all(giving_up)
  if call.has_ready() then interrupts.send(keys.interrupts) end
  return #cancelled
end

-- Cancels a job by its id, and returns whether it did. A job that has failed can still be cancelled
-- while its dead letter is unsettled.
function cancel.job(id)
  local job = jobs.find(id)
  if not job then return false end
  if not job_record.has_ended(job) then
    local message = cancel.message_or_end(job)
    return message ~= nil and cancel.messages({ message }) == 1
  end
  local letter = dead.load(job.letter)
  budget.spend(letter and letter.stored)
  -- Another program has deleted the letter.
  if not letter and job.unsettled == '1' then jobs.close({ job }) end
  local state = letter and not job.cancelled and unsettled.of_letter(letter.stored)
  if not state or #state.barriers > 0 then return false end
  redrive.undo({ letter }, 'none')
  return true
end

return cancel
