import { GroupScript } from '../group-script.js';
import { GIVE_UP } from '../lua/give-up.js';
import { FIRST_UNFINISHED } from '../lua/pending.js';
import { SUSPENSION } from '../lua/suspension.js';
import { VERSIONS } from '../lua/versions.js';
import { WAIT_END } from './check-waits.js';

/**
 * Suspends messages. One whose wait has ended since it was checked is due at once.
 *
 * Arguments, for each message: ref, delivery count, its `Wait`s as JSON, lines for its journal, and
 * the most ms until it runs again ('' for no limit).
 * Result: the ms until the first of them is due (nil for never), and the first unfinished id.
 */
export const SUSPEND: GroupScript = new GroupScript(
  [GIVE_UP, SUSPENSION, WAIT_END, FIRST_UNFINISHED, VERSIONS],
  `
  local time, first_due, refs = now() + skew, math.huge, {}
  local function suspend(ref, waits, new_lines, recheck_in)
    local message, job = message_of(ref), open_job(ref)
    if job then redis.call('HDEL', job_prefix .. job.id, 'interrupted') end
    if message.is_trimmed or is_cancel_due(job) then return give_up_cancelled(ref) end
    note_replay(ref)
    -- A replay and a redrive can make two copies of one message. They become one here.
    local twin = redis.call('HEXISTS', suspended, message.id) == 1 and remove_suspended(message.id)
    if twin then message.steps = twin.steps .. message.steps end
    message.steps = message.steps .. new_lines
    local due = time + (recheck_in or math.huge)
    message.signals, message.since = {}, time - skew
    for _, wait in ipairs(waits) do
      local ended_at, _, sent = end_of(wait, time, message.steps)
      if sent then keep_signal(signal_prefix .. sent) end
      due = math.min(due, ended_at and time - 1 or wait.deadline or due)
      for _, signal in ipairs(wait.signals) do table.insert(message.signals, signal) end
    end
    local version = number_in(message.steps, 'version') or 1
    if version > 1 then table.insert(message.signals, version_mark(version)) end
    for _, signal in ipairs(message.signals) do redis.call('ZADD', waiters, 0, signal .. message.id) end
    redis.call('HSET', suspended, message.id, cmsgpack.pack(message))
    redis.call('HSET', moved, message.id, '')
    redis.call('ZADD', wakes, due, message.id)
    refs[#refs + 1] = ref
    first_due = math.min(first_due, due)
    if not job then return end
    update_job(job, 'state', 'suspended')
    redis.call('ZADD', open_jobs, 'inf', job.id)
  end
  for i = 1, #args, 5 do
    if is_mine(args[i], args[i + 1]) then suspend(args[i], cjson.decode(args[i + 2]), args[i + 3], tonumber(args[i + 4])) end
  end
  if #refs > 0 then finish(refs) end
  return { first_due < math.huge and math.max(first_due - time + 1, 0), first_unfinished() }
`,
);
