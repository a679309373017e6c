import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';
import { GIVE_UP } from './give-up.js';
import { CREATE_JOB } from './job-record.js';
import { LETTER_VERSIONS } from './versions.js';
import { WALK } from './walk.js';

/** A child that is redriven on its own keeps its record this long, since its outcome may reach its parent late. */
const LONE_CHILD_LIFE_MS = 30 * 86_400_000;

/**
 * Lua that ends a dead letter: it is redriven, undone or discarded. It goes back to its group whole, so
 * it needs nothing from the source stream.
 */
export const REDRIVE: Fragment = {
  uses: [BASICS, WALK, CREATE_JOB, GIVE_UP, LETTER_VERSIONS],
  lua: `
-- The new record keeps what says that an earlier run may have taken effect.
local function reopen_job(id, terms, letter)
  local job = record_of(id)
  if job and job.state == 'done' then return end
  redis.call('DEL', job_prefix .. id)
  create_job(job_prefix .. id, open_jobs, id, group, terms)
  redis.call('ZADD', open_jobs, 'inf', id)
  local reason = letter and recorded(letter[2], 'reason')
  if job and job.interrupted or letter and recorded(letter[2], 'interrupted') ~= '' then
    redis.call('HSET', job_prefix .. id, 'interrupted', '2')
  end
  if job and job.thrown == '1' or not job and reason == 'failed' then redis.call('HSET', job_prefix .. id, 'thrown', '1') end
  update_job(record_of(id))
  has_jobs = true
  -- A parent that still waits for other children now waits for this one again.
  local child = cjson.decode(terms)
  local set = child.set and set_prefix .. child.set
  if not set then return end
  if redis.call('HGET', set, 'total') == redis.call('HGET', set, 'ended') then
    if child.parent then redis.call('HSET', job_prefix .. id, 'lone', 1) end
    return keep_job_until(job_prefix .. id, now() + skew + ${LONE_CHILD_LIFE_MS})
  end
  redis.call('HINCRBY', set, 'ended', 0 - redis.call('HDEL', set, 'outcome:' .. child.index))
end
local function remove_letter(id)
  untally(id)
  redis.call('XDEL', dlq, id)
  redis.call('HDEL', dlq_holds, id)
  local holder = redis.call('HGET', dlq_keeps, id)
  if holder then free_held_key(holder, id) end
  if redis.call('HINCRBY', dlq_counts, group, -1) <= 0 then redis.call('HDEL', dlq_counts, group) end
  if redis.call('XLEN', dlq) == 0 and #groups_of(dlq) == 0 then redis.call('DEL', dlq, dlq_counts, dlq_holds, dlq_versions) end
end
local function take_late_lines(id)
  local late = redis.call('HGET', late_lines, id)
  if late then redis.call('HDEL', late_lines, id) end
  return late or ''
end
-- A journal of plain steps needs no mark, and stays as format 1 wrote it.
local function redriven_steps(steps)
  return find_line(steps, '{') and steps .. '{"redriven":true}\\n' or steps
end
local function send_back(letter, steps)
  local fields = letter[2]
  local id, terms, _, at = recorded(fields, 'id'), recorded(fields, 'job'), recorded(fields, 'steps')
  if at then fields[at] = steps .. take_late_lines(id) end
  enqueue(id, fields)
  if terms ~= '' then reopen_job(id, terms, letter) end
  local job = terms ~= '' and is_cancelled(steps) and open_job(id)
  if job then
    mark_cancelled(job)
    mark_undoing(job)
  end
  remove_letter(letter[1])
end
-- A cancelled message keeps its decision, so it only tries its undo again.
local function redrive(letter)
  local steps = recorded(letter[2], 'steps')
  send_back(letter, is_cancelled(steps) and steps or redriven_steps(steps))
end
-- Cancels the message of an unsettled letter.
local function undo_letter(letter, passes)
  local id, steps = recorded(letter[2], 'id'), recorded(letter[2], 'steps')
  local ending = cancellation(passes)
  ending.attempts = tonumber((recorded(letter[2], 'attempts')))
  steps = steps .. take_late_lines(id)
  cancel_children(id, undo_state(steps).open_sets)
  send_back(letter, steps .. decision_line(ending))
  has_freed = 1
end
-- Its steps stay as they are, and its children go on.
local function discard_letter(letter)
  local id = recorded(letter[2], 'id')
  local job = recorded(letter[2], 'job') ~= '' and record_of(id)
  take_late_lines(id)
  if job and job.letter == letter[1] and job.unsettled == '1' then
    job.letter = ''
    close_job(job)
  end
  remove_letter(letter[1])
end
`,
};
