import type { Fragment } from '../legacy-script.js';
import { RELEASED } from './consumer-names.js';
import { GIVE_UP } from './give-up.js';
import { HISTORY, STEPS } from './history.js';
import { PENDING } from './pending.js';

/** Lua that moves a pending entry from one consumer to another. */
export const CLAIM: Fragment = {
  uses: [PENDING, HISTORY, STEPS, GIVE_UP],
  lua: `
-- Gives a pending entry to a consumer, and returns what XCLAIM says of it. XCLAIM erases the row
-- of a trimmed entry, so that becomes a dead letter here, whose key is first checked for its type.
local checked_dlq
local function claim(ref, consumer, ...)
  checked_dlq = checked_dlq or redis.call('XLEN', dlq)
  local key, id = locate(ref)
  local claimed = redis.call('XCLAIM', key, group, consumer, 0, id, ...)[1]
  if consumer ~= me then free_slot(ref) end
  if not claimed then give_up(ref, {}) end
  return claimed
end

-- Frees an entry for any process, at no cost in attempts or crashes.
local function release(ref)
  local job = open_job(ref)
  if is_cancel_due(job) then return give_up_cancelled(ref) end
  if not claim(ref, '${RELEASED}', 'JUSTID') then return end
  if job and job.state == 'running' then update_job(job, 'state', 'queued') end
  join_steps(ref)
  local record = history_of(ref)
  if record.alone or record.started then
    record.alone, record.started = nil, nil
    save_history(ref, record)
  end
end
`,
};
