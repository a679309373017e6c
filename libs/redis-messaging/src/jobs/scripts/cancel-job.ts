import { GroupScript } from '../../store/group-script.js';
import { JOB_CONTROL } from '../../store/lua/job-control.js';

/**
 * Cancels a job.
 *
 * Arguments: its id. Result: 1 unless it had ended.
 */
export const CANCEL_JOB: GroupScript = new GroupScript(
  [JOB_CONTROL],
  `
  local job = open_job(args[1])
  if not job or end_if_gone(job) then return 0 end
  cancel_job(job)
  return 1
`,
);
