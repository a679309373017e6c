import { GroupScript } from '../group-script.js';
import { GIVE_UP } from '../lua/give-up.js';
import { FIRST_UNFINISHED, REDELIVERED } from '../lua/pending.js';

const EXPIRY = JSON.stringify({
  name: 'Expired',
  message: 'The job did not start in time, and was not run.',
});

/**
 * `ACKNOWLEDGE` for jobs, which stores each one's result. A job that was cancelled meanwhile is
 * given up instead, since its canceller was told that it had not ended.
 *
 * Arguments, for each job: ref, its delivery count to act as `ACKNOWLEDGE_FENCED` does (or ''), how it
 * ended, its result as JSON ('' for none). How it ended is 'done', 'expired', or for a request what
 * its entry says of its caller.
 * Result: the group's first unfinished id.
 */
export const FINISH_JOBS: GroupScript = new GroupScript(
  [GIVE_UP, FIRST_UNFINISHED, REDELIVERED],
  `
  -- A job that has moved since this run began is being undone, or is another run's.
  local refs, replies, has_moved = {}, {}, redis.call('EXISTS', moved) == 1
  local function reply(request, result)
    local watcher, token = string.match(request, '(%x+) (%d+)')
    if not watcher then return end
    local fields = replies[watcher] or {}
    replies[watcher], fields[#fields + 1], fields[#fields + 2] = fields, token, result
  end
  local function finish_job(ref, how, result)
    local counts, is_request = not has_moved and locate(ref) == stream or pending_row(ref), how ~= 'done' and how ~= 'expired'
    local job = counts and not is_request and open_job(ref)
    if is_cancel_due(job) then give_up_cancelled(ref) else refs[#refs + 1] = ref end
    if counts and is_request then reply(how, result) end
    if job and not job.cancelled then
      end_job(job, how == 'done' and { result = result } or { reason = 'expired', failure = '${EXPIRY}' })
    end
  end
  for i = 1, #args, 4 do
    local ref, count, how, result = unpack(args, i, i + 3)
    if count == '' or not is_redelivered(ref, count, #args / 4) then finish_job(ref, how, result) end
  end
  for watcher, fields in pairs(replies) do tell(watcher, fields) end
  if #refs > 0 then finish(refs) end
  return first_unfinished()
`,
);
