import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { JOB_CONTROL } from '../../store/lua/job-control.js';

/**
 * Says what `CANCEL_JOB` would find.
 *
 * Arguments: the job's id. Result: nil if there is nothing to cancel. Otherwise a JSON array of the
 * steps that put it past its point of no return, which is empty if it can be cancelled.
 */
export const CANCEL_OUTLOOK: GroupScript = legacyScript(
  [JOB_CONTROL],
  `
  local job, state = record_of(args[1])
  if not job then return false end
  if has_ended(job) then
    local letter = not job.cancelled and letter_of(job)
    state = letter and unsettled_letter(letter[2])
    if not state then return false end
  elseif not job.cancelled then
    local message = suspended_message(job.id) or ref_of(job.id) and message_of(ref_of(job.id))
    state = message and undo_state(message.steps)
  end
  return '[' .. table.concat(state and state.barriers or {}, ',') .. ']'
`,
  'reads',
);
