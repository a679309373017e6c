import { CANCELLATION } from '../../wire/job.js';
import type { Fragment } from '../group-script.js';
import { GIVE_UP } from './give-up.js';
import { SPARED } from './spared.js';
import { SUSPENSION } from './suspension.js';

const GONE = {
  removed: 'The group was removed before it had finished the job.',
  trimmed: 'The entry was removed from the stream before the group had run it.',
  skipped: 'The group was moved past the job, or another program acknowledged it.',
};

/** Lua that ends a job from outside its run. */
export const JOB_CONTROL: Fragment = {
  uses: [SPARED, GIVE_UP, SUSPENSION],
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
-- A running job is only marked. Its consumer sees that, and so does any script that would put it aside.
local function cancel_job(job)
  job.cancelled = 1
  redis.call('HSET', job_prefix .. job.id, 'cancelled', 1)
  if job.undoing or job.state == 'running' then return end
  local ref = resume(job.id) or ref_of(job.id)
  if ref then
    give_up_cancelled(ref)
    return redis.call('EXISTS', redriven) == 1 and alert(woken)
  end
  skip_unread(job.id)
  end_job(job, { reason = 'cancelled', failure = '${JSON.stringify(CANCELLATION)}' })
end
`,
};
