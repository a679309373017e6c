import { GroupScript } from '../group-script.js';
import { GIVE_UP } from '../lua/give-up.js';
import { FIRST_UNFINISHED } from '../lua/pending.js';

const EXPIRY = JSON.stringify({
  name: 'Expired',
  message: 'The job did not start in time, and was not run.',
});

/**
 * `ACKNOWLEDGE` for jobs, which stores each one's result. A job that was cancelled meanwhile is
 * given up instead, since its canceller was told that it had not ended.
 *
 * Arguments, for each job: ref, 1 where it expired unrun, its result as JSON ('' for none).
 * Result: the group's first unfinished id.
 */
export const FINISH_JOBS: GroupScript = new GroupScript(
  [GIVE_UP, FIRST_UNFINISHED],
  `
  local refs = {}
  for i = 1, #args, 3 do
    local ref = args[i]
    local job = pending_row(ref) and open_job(ref)
    if is_cancel_due(job) then
      give_up_cancelled(ref)
    else
      refs[#refs + 1] = ref
      if job then end_job(job, args[i + 1] == '1' and { reason = 'expired', failure = '${EXPIRY}' } or { result = args[i + 2] }) end
    end
  end
  if #refs > 0 then finish(refs) end
  return first_unfinished()
`,
);
