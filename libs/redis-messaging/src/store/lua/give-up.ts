import { JOB_GROUP, JOB_REQUEST } from '../../wire/entry.js';
import { CANCELLATION } from '../../wire/job.js';
import type { Fragment } from '../group-script.js';
import { FINISH } from './finish.js';
import { HISTORY } from './history.js';
import { JOB_RECORD } from './job-record.js';
import { JOURNAL } from './journal.js';
import { MESSAGE } from './message.js';
import { REPLAY } from './replay.js';

const TRIMMED = JSON.stringify({
  name: 'Trimmed',
  message: 'The entry was removed from the stream before this group had finished it.',
});

/**
 * Lua that gives a message up. One that may have steps to undo, or children to wait for, first gets
 * the decision in its journal and a new ref, under which no earlier run can write or acknowledge.
 */
export const GIVE_UP: Fragment = {
  uses: [HISTORY, FINISH, MESSAGE, JOURNAL, JOB_RECORD, REPLAY],
  lua: `
local function cancel_children(message)
  for line, token in string.gmatch('\\n' .. message.steps, '\\n({"children":"([^"]+)"[^\\n]*)') do
    if not ended_line(message.steps, token) then
      redis.call('HSET', notices, 'cancel:' .. token, message.id .. ' ' .. line)
      has_notices = 1
    end
  end
end
local function begin_undoing(ref, message, job, ending)
  message.steps = message.steps .. '{"undoing":"' .. ending.reason .. '","attempts":' .. ending.attempts
    .. ',"error":' .. ending.failure .. '}\\n'
  enqueue(message.id, with_record(message))
  has_freed = 1
  finish({ ref })
  if not job then return end
  update_job(job, 'state', 'queued', 'undoing', 1)
  redis.call('ZADD', open_jobs, 'inf', job.id)
end
local function write_letter(message, job, ending)
  local fields = with_record(message, 'group', group, 'reason', ending.reason, 'error', ending.failure,
    'attempts', ending.attempts, 'job', job and job.terms or false)
  ending.letter = redis.call('XADD', dlq, '*', unpack(fields))
  letters[#letters + 1] = { ending.letter, message.id, ending.reason, ending.failure }
  if not holds_keys or redis.call('HEXISTS', heads, message.id) == 0 then return end
  redis.call('HSET', moved, message.id, 'd' .. ending.letter)
  redis.call('HSET', dlq_keeps, ending.letter, message.id)
end
local function fail_request(message, fields, ending)
  if fields['${JOB_GROUP}'] ~= group or fields['_dlq.id'] or not fields['${JOB_REQUEST}'] then return end
  local watcher, token = string.match(fields['${JOB_REQUEST}'], '(%x+) (%d+)')
  if watcher then tell(watcher, { token, '!{"id":"' .. message.id .. '","reason":"' .. ending.reason .. '","error":' .. ending.failure .. '}' }) end
end
-- The ending is one for end_job, with its attempts. is_quiet means that it needs no dead letter.
local function give_up(ref, ending)
  local message, job = message_of(ref), open_job(ref)
  local steps = message.steps
  if message.is_trimmed then
    -- A dead letter that was redriven or discarded before its handler got to it is no loss.
    if string.find(stream, '}.*:dlq$') then return finish({ ref }) end
    ending = { reason = 'trimmed', failure = '${TRIMMED}', attempts = ending.attempts }
  end
  note_replay(ref)
  if (ending.blamed or '[]') ~= '[]' then message.steps = steps .. '{"blamed":' .. ending.blamed .. '}\\n' end
  ending.attempts = ending.attempts or history_of(ref).failures or 0
  local has_undo = find_line(steps, '{"begin":')
  local needs_undoing = has_undo or find_line(steps, '{"children":')
  if needs_undoing and not is_undoing(steps) then
    cancel_children(message)
    if not message.is_trimmed then return begin_undoing(ref, message, job, ending) end
  end
  local own_fields = by_name(message.fields)
  -- The letter can fail, so it goes before the acknowledgement.
  if not ending.is_quiet then write_letter(message, job, ending) end
  finish({ ref })
  if ending.letter then redis.call('HINCRBY', dlq_counts, group, 1) end
  if not job then return fail_request(message, own_fields, ending) end
  if ending.has_effects == nil then ending.has_effects = needs_undoing or find_line(steps, '[') end
  ending.has_effects = ending.has_effects or job.interrupted and not has_undo
  end_job(job, ending)
end
local function is_cancel_due(job)
  return job and job.cancelled and not job.undoing
end
local function give_up_cancelled(ref)
  give_up(ref, { reason = 'cancelled', failure = '${JSON.stringify(CANCELLATION)}', is_quiet = true })
end
`,
};
