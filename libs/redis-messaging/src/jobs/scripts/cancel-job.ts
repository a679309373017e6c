import { GroupScript } from '../../store/group-script.js';
import { JOB_CONTROL } from '../../store/lua/job-control.js';

/**
 * Cancels a job.
 *
 * Arguments: its id. Result: 1, unless it had ended or is past its point of no return.
 */
export const CANCEL_JOB: GroupScript = new GroupScript(
  [JOB_CONTROL],
  `
  return cancel_by_id(args[1]) and 1 or 0
`,
);
