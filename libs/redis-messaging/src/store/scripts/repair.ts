import { GroupScript } from '../group-script.js';
import { CONSUMER_NAMES } from '../lua/consumer-names.js';
import { JOB_CONTROL } from '../lua/job-control.js';

const DAY_MS = 86_400_000;
/** A child's steps are run again by its parent's redrive or replay, which no script here can rule out. */
const CHILD_GENERATION_LIFE_MS = 365 * DAY_MS;

/**
 * The part of a sweep that only a group with jobs, waits, undos or limits for each key needs. It ends jobs whose message
 * has gone, mends what was deleted from outside, and forgets what nothing can ask for any more.
 *
 * Arguments: the last call's cursor. Result: the next cursor, and 1 where there is more to do now.
 */
export const REPAIR: GroupScript = new GroupScript(
  [CONSUMER_NAMES, JOB_CONTROL],
  `
  local time, found, has_more = now(), find_group(stream, group), false
  local first = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  local function time_of(id) return tonumber(string.match(id, '^%d+')) end

  -- A job that lies behind the group or before the first entry is pending, or else it is gone.
  local bound = not found and 'inf' or first and math.max(time_of(found['last-delivered-id']), time_of(first[1])) or '(inf'
  local cursor = tonumber(args[1])
  if cursor >= redis.call('ZCOUNT', open_jobs, 0, bound) then cursor = 0 end
  for _, id in ipairs(redis.call('ZRANGE', open_jobs, cursor, cursor + 199)) do
    if budget <= 0 or cursor >= redis.call('ZCOUNT', open_jobs, 0, bound) then break end
    local job = open_job(id)
    if not job then redis.call('ZREM', open_jobs, id) end
    if not job or end_if_gone(job) then has_more = true else cursor = cursor + 1 end
  end
  has_more = has_more or found and type(bound) == 'number' and redis.call('ZCOUNT', open_jobs, 0, '(' .. bound) > found.pending

  if redis.call('ZCARD', wakes) < redis.call('HLEN', suspended) then
    for _, id in ipairs(redis.call('HRANDFIELD', suspended, 500)) do redis.call('ZADD', wakes, 'NX', time - 1, id) end
    has_more, has_freed = true, 1
  end
  for _, name in ipairs(redis.call('HRANDFIELD', moved, 20)) do
    local is_ref = locate(name) == redriven
    local ref = is_ref and name or redis.call('HGET', moved, name)
    local letter_id = string.match(ref, '^d(.*)')
    if letter_id then
      if #redis.call('XRANGE', dlq, letter_id, letter_id) == 0 then free_held_key(name, letter_id) end
    elseif (ref == '' or not entry_of(ref)) and redis.call('HEXISTS', suspended, name) == 0 then
      redis.call('HDEL', moved, name)
    end
  end
  for _, ref in ipairs(redis.call('HRANDFIELD', slots, 100)) do
    if string.find(ref, '^r?%d') then
      local row = pending_row(ref)
      if not row or is_reserved(row[2]) then free_slot(ref) end
    end
  end

  local letter, forgotten = redis.call('XRANGE', dlq, '-', '+', 'COUNT', 1)[1], 0
  -- A letter is written within a day of its message's last undo.
  local oldest_needed = letter and time_of(letter[1]) - ${DAY_MS} or time
  local function is_needed(name, value)
    local id = name == 'replayed' and value or string.match(name, '^%d+-%d+')
    local written_at = name == 'replayed' and 0 or tonumber(string.match(value, '%d+$'))
    if not id then return written_at > time - ${CHILD_GENERATION_LIFE_MS} end
    return written_at > oldest_needed or first and not is_before(id, first[1]) or ref_of(id) or redis.call('HEXISTS', moved, id) == 1
  end
  for name, value in pairs(by_name(redis.call('HRANDFIELD', generations, 50, 'WITHVALUES'))) do
    if not is_needed(name, value) then forgotten = forgotten + redis.call('HDEL', generations, name) end
  end

  has_notices = redis.call('EXISTS', notices)
  return { cursor, (has_more or forgotten > 10) and 1 or 0 }
`,
);
