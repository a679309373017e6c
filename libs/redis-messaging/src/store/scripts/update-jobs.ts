import { Denial } from '../denial.js';
import { GroupScript } from '../group-script.js';
import { JOB_RECORD } from '../lua/job-record.js';

/** What a run tells its job's record. `poll` only asks whether the job has been cancelled. */
export type JobUpdate =
  | readonly [kind: 'start' | 'start child', attempt: number]
  | readonly [kind: 'progress', json: string]
  | readonly [kind: 'threw' | 'poll', none: ''];

/**
 * Updates the records of running jobs. A job counts as `interrupted` from its start until its
 * handler throws or is suspended, since it may have done any of its work in between. A throw
 * doesn't clear an earlier run's interruption. A child that has ended runs again only after a redrive,
 * and not in a replay of its stream, since its parent may have acted on its outcome.
 *
 * Arguments, for each job: ref, delivery count and a `JobUpdate`. Result: for each, 0 or a `Denial`.
 */
export const UPDATE_JOBS: GroupScript = new GroupScript(
  [JOB_RECORD],
  `
  local function update(ref, count, kind, value)
    local job = record_of(id_of(ref))
    -- A job that has never run, and whose entry is being delivered for the first time, can be nobody else's.
    local is_first = job and job.state == 'queued' and not job.version and count == '1'
    if not is_first and not is_mine(ref, count) then return ${Denial.LOST} end
    if not job or has_ended(job) then return (kind == 'start child' or job and job.cancelled) and ${Denial.CANCELLED} or 0 end
    if kind == 'threw' and job.interrupted == '1' then redis.call('HDEL', job_prefix .. job.id, 'interrupted') end
    if is_cancel_due(job) then return ${Denial.CANCELLED} end
    if kind == 'progress' then update_job(job, 'progress', value) end
    if kind ~= 'start' and kind ~= 'start child' then return 0 end
    if job.undoing then return update_job(job, 'state', 'running') or 0 end
    update_job(job, 'state', 'running', 'attempt', value, 'interrupted', job.interrupted and '2' or '1')
    return 0
  end
  local results = {}
  for i = 1, #args, 4 do results[#results + 1] = update(unpack(args, i, i + 3)) end
  return results
`,
);
