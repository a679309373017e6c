import type { Fragment } from '../legacy-script.js';
import { JOB_RECORD } from './job-record.js';
import { MESSAGE } from './message.js';

/** Lua that ends the blocking reads of a group's consumers, so that they take a woken message at once. */
export const ALERT = `
local function alert(key)
  redis.call('XADD', key, 'MAXLEN', 1, '*', 'woken', 1)
  redis.call('PEXPIRE', key, 2000)
end
`;

/**
 * Lua for a suspended message. It is acknowledged in its stream, and a copy waits in `suspended`
 * with a time in `wakes` and a row in `waiters` for each of its signals. It comes back through the
 * redriven stream.
 */
export const SUSPENSION: Fragment = {
  uses: [ALERT, MESSAGE, JOB_RECORD],
  lua: `
local function suspended_message(id)
  local packed = redis.call('HGET', suspended, id)
  if not packed then return nil end
  spend({ packed })
  return cmsgpack.unpack(packed)
end
local function remove_suspended(id)
  local message = suspended_message(id)
  redis.call('ZREM', wakes, id)
  if not message then return nil end
  for _, signal in ipairs(message.signals) do redis.call('ZREM', waiters, signal .. id) end
  redis.call('HDEL', suspended, id)
  return message
end
-- Returns the message's new ref.
local function resume(id)
  local message, job = remove_suspended(id), open_job(id)
  if not message then return nil end
  if job then update_job(job, 'state', 'queued') end
  return enqueue(id, with_record(message))
end
-- Adds a line to the journal of an unfinished message, wherever it is.
local function add_line(id, line)
  local message = suspended_message(id)
  if message then
    message.steps = message.steps .. line
    return redis.call('HSET', suspended, id, cmsgpack.pack(message))
  end
  local ref = ref_of(id)
  if ref then return add_step(ref, line) end
  local late = redis.call('HGET', late_lines, id)
  if late then redis.call('HSET', late_lines, id, late .. line) end
end
`,
};
