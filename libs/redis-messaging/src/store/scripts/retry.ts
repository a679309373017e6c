import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { RETRYING } from '../lua/consumer-names.js';
import { HISTORY, STEPS } from '../lua/history.js';
import { PENDING } from '../lua/pending.js';

/**
 * Parks messages until their retries are due. They stay in the group's pending list. A run that
 * has ended didn't kill its process, so the message's crashes are forgotten.
 *
 * Arguments, for each message: ref, delivery count, delay in ms, failures so far, error ('' for that
 * of the message before, 'null' where it only asked for later), and the largest batch that it may join ('' for any). Result: for each, 1 if it was parked.
 */
export const RETRY: GroupScript = new GroupScript(
  [BASICS, PENDING, HISTORY, STEPS, CLAIM],
  `
  local time, parked = now() + skew, {}
  local function park(ref, count, delay, failures, failure, batch_limit)
    if not is_mine(ref, count) then return 0 end
    local job = open_job(ref)
    if is_cancel_due(job) then return give_up_cancelled(ref) or 0 end
    local is_postponed = failure == 'null' or nil
    if is_postponed then failure = history_of(ref).error end
    if job then update_job(job, 'state', 'retrying', unpack(failure and { 'error', failure } or {})) end
    local record = { failures = tonumber(failures), error = failure, isPostponed = is_postponed, batchLimit = tonumber(batch_limit) }
    record.unbatched = record.batchLimit == 1 or nil
    save_history(ref, record)
    join_steps(ref)
    redis.call('ZADD', retries, time + delay, ref)
    return claim(ref, '${RETRYING}', 'JUSTID') and 1 or 0
  end
  for i = 1, #args, 6 do
    if args[i + 4] == '' then args[i + 4] = args[i - 2] end
    parked[#parked + 1] = park(unpack(args, i, i + 5))
  end
  return parked
`,
);
