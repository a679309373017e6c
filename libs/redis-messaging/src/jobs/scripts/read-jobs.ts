import { GroupScript } from '../../store/group-script.js';
import { JOB_CONTROL } from '../../store/lua/job-control.js';

/**
 * Reads the status of jobs, and first ends any whose message has gone. A watcher hears of each later
 * change, in its own stream.
 *
 * Arguments: a watcher ('' for none), then for each job its id and the version that is known ('' for none).
 * Result: for as many as it got to, the status, an empty one where it is unchanged, or nil for no job.
 */
export const READ_JOBS: GroupScript = new GroupScript(
  [JOB_CONTROL],
  `
  local watcher, statuses = args[1], {}
  for i = 2, #args, 2 do
    if budget <= 0 then break end
    local job = record_of(args[i])
    spend(job and { job.progress or '', job.result or '' })
    if job and not has_ended(job) and not end_if_gone(job) and not string.find(job.watchers or '', watcher, 1, true) then
      redis.call('HSET', job_prefix .. job.id, 'watchers', (job.watchers or '') .. ' ' .. watcher)
    end
    statuses[#statuses + 1] = job and ((job.version or '0') == args[i + 1] and {} or status_of(job)) or false
  end
  return statuses
`,
  'mostly-reads',
);
