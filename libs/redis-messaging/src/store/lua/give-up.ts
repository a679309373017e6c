import { JOB_GROUP, JOB_REQUEST } from '../../wire/entry.js';
import { CANCELLATION } from '../../wire/job.js';
import type { Fragment } from '../legacy-script.js';
import { FINISH } from './finish.js';
import { HISTORY } from './history.js';
import { JOB_RECORD } from './job-record.js';
import { MESSAGE } from './message.js';
import { REPLAY } from './replay.js';
import { UNDO_STATE } from './undo-state.js';

const TRIMMED = JSON.stringify({
  name: 'Trimmed',
  message: 'The entry was removed from the stream before this group had finished it.',
});

/**
 * Lua that gives a message up. With no decision to undo, it becomes a dead letter as it is. With one,
 * it first gets that decision in its journal and a new ref, under which no earlier run can write or
 * acknowledge. The run that undoes then gives it up for good.
 */
export const GIVE_UP: Fragment = {
  uses: [HISTORY, FINISH, MESSAGE, UNDO_STATE, JOB_RECORD, REPLAY],
  lua: `
local function cancel_children(id, open_sets)
  for _, set in ipairs(open_sets) do
    redis.call('HSET', notices, 'cancel:' .. set.token, id .. ' ' .. set.line)
    has_notices = 1
  end
end
local function cancellation(passes)
  return { reason = 'cancelled', failure = '${JSON.stringify(CANCELLATION)}', passes = passes, is_quiet = true }
end
local function mark_undoing(job)
  update_job(job, 'state', 'queued', 'undoing', 1)
  redis.call('ZADD', open_jobs, 'inf', job.id)
end
local function begin_undoing(ref, message, job, ending)
  message.steps = message.steps .. decision_line(ending)
  enqueue(message.id, with_record(message))
  has_freed = 1
  finish({ ref })
  if job then mark_undoing(job) end
end
-- A child's letter names its parent, since it may outlast the set that does.
local function terms_for_letter(job)
  local terms = cjson.decode(job.terms)
  local parent = terms.set and not terms.parent and redis.call('HGET', set_prefix .. terms.set, 'parent')
  return parent and string.sub(job.terms, 1, -2) .. ',"parent":' .. cjson.encode(parent) .. '}' or job.terms
end
local function has_child_letters(steps)
  return find_line(steps, '{"ended":') and string.find(steps, ',"letter":"', 1, true)
end
local function write_letter(message, job, ending)
  local fields = with_record(message, 'group', group, 'reason', ending.reason, 'error', ending.failure,
    'attempts', ending.attempts, 'job', job and terms_for_letter(job) or false, 'interrupted', job and job.interrupted or false)
  ending.letter = redis.call('XADD', dlq, '*', unpack(fields))
  letters[#letters + 1] = { ending.letter, message.id, ending.reason, ending.failure }
  local holds_key = holds_keys and redis.call('HEXISTS', heads, message.id) == 1
  if holds_key then redis.call('HSET', moved, message.id, 'd' .. ending.letter) end
  if holds_key or ending.is_unsettled then redis.call('HSET', dlq_keeps, ending.letter, message.id) end
end
local function request_of(fields)
  return fields['${JOB_GROUP}'] == group and not fields['_dlq.id'] and fields['${JOB_REQUEST}']
end
local function fail_request(message, fields, ending)
  local watcher, token = string.match(request_of(fields) or '', '(%x+) (%d+)')
  if watcher then tell(watcher, { token, '!{"id":"' .. message.id .. '","reason":"' .. ending.reason .. '","error":' .. ending.failure .. '}' }) end
end
-- What a parent has to know of a job that no run has undone.
local function note_effects(ending, job, steps, state)
  ending.has_effects = #state.finished > 0 or find_line(steps, '{"begin":') or find_line(steps, '{"children":')
  ending.has_thrown = ending.passes ~= 'thrown' and (job.error or job.thrown or ending.reason ~= 'cancelled' or find_line(steps, '{"threw":'))
  ending.standing = '[' .. table.concat(state.finished, ',') .. ']'
end
-- The ending is one for end_job, with its attempts. passes is set if the steps are to be undone, and
-- is_quiet means that it needs no dead letter.
local function give_up(ref, ending)
  local message, job = message_of(ref), open_job(ref)
  local steps, own_fields = message.steps, by_name(message.fields)
  if message.is_trimmed then
    -- A dead letter that was redriven or discarded is no loss, unless its handler has stopped with a step to undo.
    if string.find(stream, '}.*:dlq$') and not (ending.reason and undo_state(steps).is_unsettled) then return finish({ ref }) end
    ending = { reason = 'trimmed', failure = '${TRIMMED}', attempts = ending.attempts }
  end
  local state, was_decided = undo_state(steps), is_undoing(steps)
  if job and job.cancelled and not (was_decided or message.is_trimmed or ending.reason == 'cancelled') then
    ending = cancellation('none')
  end
  note_replay(ref)
  if (ending.blamed or '[]') ~= '[]' then message.steps = steps .. '{"blamed":' .. ending.blamed .. '}\\n' end
  ending.attempts = ending.attempts or history_of(ref).failures or 0
  if job and ending.reason == 'cancelled' then mark_cancelled(job) end
  -- A request has no letter to go on from.
  ending.passes = ending.passes or request_of(own_fields) and 'none' or nil

  if not was_decided and (ending.passes or message.is_trimmed) then
    cancel_children(message.id, state.open_sets)
    local needs_run = find_line(steps, '{"begin":') or find_line(steps, '{"children":')
    if needs_run and not message.is_trimmed then return begin_undoing(ref, message, job, ending) end
  end
  -- The job was cancelled while it was being undone for another reason.
  if job and job.cancelled and was_decided and not is_cancelled(steps) then
    message.steps = message.steps .. decision_line(cancellation(ending.passes or 'none'))
    ending.is_quiet = true
  end

  ending.is_unsettled = state.is_unsettled and not message.is_trimmed
  -- The letter can fail, so it goes before the acknowledgement.
  if ending.is_unsettled or not ending.is_quiet then write_letter(message, job, ending) end
  local expects_outcomes = ending.is_unsettled and #state.open_sets > 0 or ending.letter and has_child_letters(steps)
  if expects_outcomes then redis.call('HSETNX', late_lines, message.id, '') end
  finish({ ref })
  if ending.letter then redis.call('HINCRBY', dlq_counts, group, 1) end
  if not job then return fail_request(message, own_fields, ending) end
  if ending.has_effects == nil then note_effects(ending, job, steps, state) end
  ending.has_effects = ending.has_effects or job.interrupted and not find_line(steps, '{"begin":')
  ending.is_kept = not ending.passes
  end_job(job, ending)
end
local function give_up_cancelled(ref)
  give_up(ref, cancellation('none'))
end
`,
};
