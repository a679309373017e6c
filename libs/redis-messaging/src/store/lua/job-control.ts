import { CANCELLATION } from '../../wire/job.js';
import type { Fragment } from '../legacy-script.js';
import { REDRIVE } from './redrive.js';
import { SPARED } from './spared.js';
import { SUSPENSION } from './suspension.js';
import { UNSETTLED } from './unsettled.js';

const GONE = {
  removed: 'The group was removed before it had finished the job.',
  trimmed: 'The entry was removed from the stream before the group had run it.',
  skipped: 'The group was moved past the job, or another program acknowledged it.',
};

/** Lua that ends a job from outside its run. */
export const JOB_CONTROL: Fragment = {
  uses: [SPARED, REDRIVE, SUSPENSION, UNSETTLED],
  lua: `
local job_group
-- Ends an open job whose message has gone in a way that no script saw. Returns whether it did.
local function end_if_gone(job)
  spend()
  if redis.call('HEXISTS', suspended, job.id) == 1 or ref_of(job.id) then return false end
  job_group = job_group or find_group(stream, group)
  local entry = job_group and entry_of(job.id)
  if entry then spend(entry[2]) end
  if entry and is_before(job_group['last-delivered-id'], job.id) then return false end
  local reason = not job_group and 'removed' or (entry or job.attempt) and 'skipped' or 'trimmed'
  local failure = cjson.encode({ name = 'Error', message = cjson.decode('${JSON.stringify(GONE)}')[reason] })
  -- Its caller is told that it has failed, so it must not run if the group comes back.
  if reason == 'removed' and entry_of(job.id) then
    skip_unread(job.id)
    expire_spared()
  end
  end_job(job, { reason = reason, failure = failure, has_effects = reason == 'skipped' or job.attempt })
  return true
end
local function is_past_return(steps)
  return #undo_state(steps).barriers > 0
end
-- Returns whether the job is now cancelled. A running job is only marked. Its consumer sees that, and
-- so does any script that would put it aside.
local function cancel_job(job)
  local message = suspended_message(job.id)
  local ref = not message and ref_of(job.id)
  message = message or ref and message_of(ref)
  if message and not job.cancelled and is_past_return(message.steps) then return false end
  mark_cancelled(job)
  if job.undoing or job.state == 'running' then return true end
  ref = ref or resume(job.id)
  if ref then
    give_up_cancelled(ref)
    if redis.call('EXISTS', redriven) == 1 then alert(woken) end
  else
    skip_unread(job.id)
    end_job(job, { reason = 'cancelled', failure = '${JSON.stringify(CANCELLATION)}' })
  end
  return true
end
local function letter_of(job)
  return (job.letter or '') ~= '' and redis.call('XRANGE', dlq, job.letter, job.letter)[1] or nil
end
-- The same for any id. A job that has failed can be cancelled while its letter is unsettled.
local function cancel_by_id(id)
  local job = record_of(id)
  if not job then return false end
  if not has_ended(job) then return not end_if_gone(job) and cancel_job(job) end
  local letter = letter_of(job)
  spend(letter and letter[2])
  -- Another program has deleted the letter.
  if not letter then return job.unsettled == '1' and close_job(job) end
  local state = not job.cancelled and unsettled_letter(letter[2])
  if not state or #state.barriers > 0 then return false end
  undo_letter(letter, 'none')
  alert(woken)
  return true
end
`,
};
