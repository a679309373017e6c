-- Decides what becomes of a message that is given up.
--
-- If nobody has decided to undo its steps, the message becomes a dead letter as it is. Otherwise
-- the decision is added to its journal, and it goes to the state `undoing`. The run that undoes the
-- steps then gives the message up for good.
--
-- An ending has a `reason`, a `failure` as JSON, and may have:
--
-- - `attempts`: its failed runs. Default: those that Redis has counted.
-- - `passes`: set if its steps are to be undone. See `Passes` in src/wire.
-- - `is_quiet`: it needs no dead letter.
-- - `causes`: the failed children and timeouts that caused the failure, as JSON.
-- - `has_effects` and `standing`: set after an undo, to say whether any work remains in effect, and
--   which steps.
local attempts = require('store.attempts')
local call = require('store.call')
local child_sets = require('store.child_sets')
local contents = require('store.contents')
local dead = require('states.dead')
local dropped = require('states.dropped')
local entries = require('wire.entries')
local failures = require('wire.failures')
local flat = require('lib.flat')
local generations = require('store.generations')
local jobs = require('store.jobs')
local journal = require('wire.journal')
local letters = require('wire.letters')
local transition = require('store.transition')
local undo_state = require('wire.undo_state')
local undoing = require('states.undoing')
local unsettled = require('wire.unsettled')
local watchers = require('store.watchers')
local keys = declare_keys('stream')

local give_up = {}

local TRIMMED =
  failures.of('Trimmed', 'The entry was removed from the stream before this group had finished it.')

function give_up.cancellation(passes)
  return { reason = 'cancelled', failure = failures.CANCELLED, passes = passes, is_quiet = true }
end

-- If the message is a request, returns the field of its entry that identifies the caller.
local function request_of(message)
  local fields = flat.by_name(message.fields)
  local is_own = fields[entries.JOB_GROUP] == call.group and not fields['_dlq.id']
  return is_own and fields[entries.JOB_REQUEST]
end

local function fail_request(message, ending)
  local watcher, token = watchers.caller_of(request_of(message) or '')
  if not watcher then return end
  local outcome = '{"id":"' .. message.id .. '","reason":"' .. ending.reason .. '","error":'
  watchers.send(watcher, { token, '!' .. outcome .. ending.failure .. '}' })
end

-- Adds to the ending which of the job's work may have taken effect, which its parent needs to know.
local function describe_effects(ending, job, text, state)
  if ending.has_effects == nil then
    ending.has_effects = #state.finished > 0 or journal.has_begin_or_children(text)
    ending.has_thrown = ending.passes ~= 'thrown'
      and (
        job.error
        or job.thrown
        or ending.reason ~= 'cancelled'
        or journal.find_kind(text, 'threw')
      )
    ending.standing = '[' .. table.concat(state.finished, ',') .. ']'
  end
  ending.has_effects = ending.has_effects
    or job.interrupted and not journal.find_kind(text, 'begin')
  ending.is_kept = not ending.passes
end

local function has_dead_children(text)
  return journal.find_kind(text, 'ended') and string.find(text, ',"letter":"', 1, true)
end

local function decide_end(message, ending, state)
  local job, text = message.job, message.journal
  -- The job was cancelled while it was being undone for another reason.
  if job and job.cancelled and journal.is_undoing(text) and not journal.is_cancelled(text) then
    message.journal = text .. journal.decision_line(give_up.cancellation(ending.passes or 'none'))
    ending.is_quiet = true
  end
  ending.is_unsettled = state.is_unsettled and not message.is_trimmed
  ending.expects_outcomes = ending.is_unsettled and #state.open_sets > 0 or has_dead_children(text)
  if job then describe_effects(ending, job, text, state) end
  return (ending.is_unsettled or not ending.is_quiet) and dead or dropped
end

-- Gives the message its `ending`, and returns the state that it goes to.
local function decide(message, ending)
  local job, text = message.job, message.journal
  local state, was_decided = undo_state.of(text), journal.is_undoing(text)
  if message.is_trimmed then
    -- The handler reads dead letters, and this letter was redriven or discarded meanwhile. That is
    -- no loss, unless the handler has already run and left steps or children to undo.
    if letters.is_letter_stream(keys.stream) and not (ending.has_run and state.is_unsettled) then
      message.ending, message.job = ending, false
      return dropped
    end
    ending = { reason = 'trimmed', failure = TRIMMED, attempts = ending.attempts }
  elseif job and job.cancelled and not was_decided and ending.reason ~= 'cancelled' then
    ending = give_up.cancellation('none')
  end
  message.ending = ending
  generations.note_if_replay(message)
  if (ending.causes or '[]') ~= '[]' then
    message.journal = text .. '{"blamed":' .. ending.causes .. '}\n'
  end
  ending.attempts = ending.attempts or message.ref and attempts.of(message.ref).failures or 0
  if job and ending.reason == 'cancelled' then jobs.set(job, 'cancelled', '1') end
  -- A failed request leaves no dead letter to redrive, so its steps are always undone.
  ending.passes = ending.passes or request_of(message) and 'none' or nil

  if not was_decided and (ending.passes or message.is_trimmed) then
    child_sets.cancel(message.id, state.open_sets)
    if journal.has_begin_or_children(text) and not message.is_trimmed then
      message.journal = message.journal .. journal.decision_line(ending)
      return undoing
    end
  end
  return decide_end(message, ending, state)
end

local function decide_without_undo(message)
  local job, text, ending = message.job, message.journal, give_up.cancellation('none')
  message.ending = ending
  if job then
    jobs.set(job, 'cancelled', '1')
    describe_effects(ending, job, text, undo_state.of(text))
    ending.has_effects = ending.has_effects or job.interrupted
    ending.standing = unsettled.standing_after(text, false)
  end
  return dropped
end

-- Moves each message to the state that `state_for(message)` returns.
local function carry_out(messages, state_for)
  local by_state = { [undoing] = {}, [dead] = {}, [dropped] = {} }
  for _, message in ipairs(jobs.attach(contents.load(messages))) do
    table.insert(by_state[state_for(message)], message)
  end
  transition(by_state[undoing], undoing)
  for _, state in ipairs({ dead, dropped }) do
    for _, message in ipairs(transition(by_state[state], state)) do
      if not message.job then fail_request(message, message.ending) end
    end
  end
end

-- Gives up a message that is pending, resumed or suspended.
function give_up.as(message, ending)
  carry_out({ message }, function()
    return decide(message, ending)
  end)
end

-- Gives up messages that were cancelled or skipped. If a message's entry is gone, it becomes a dead
-- letter with the reason 'trimmed'.
function give_up.cancel_all(messages)
  carry_out(messages, function(message)
    return decide(message, give_up.cancellation('none'))
  end)
end

function give_up.cancel(message)
  give_up.cancel_all({ message })
end

-- Cancels messages at once. Their steps are not undone, and their children keep running.
function give_up.without_undo(messages)
  carry_out(messages, decide_without_undo)
end

return give_up
