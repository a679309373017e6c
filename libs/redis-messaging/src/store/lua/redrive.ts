import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../group-script.js';
import { FINISH } from './finish.js';
import { CREATE_JOB, JOB_RECORD } from './job-record.js';
import { JOURNAL } from './journal.js';
import { MESSAGE } from './message.js';
import { WALK } from './walk.js';

/** Lua that sends a dead letter back to its group, whole, so that it needs nothing from the source stream. */
export const REDRIVE: Fragment = {
  uses: [BASICS, WALK, MESSAGE, JOURNAL, CREATE_JOB, JOB_RECORD, FINISH],
  lua: `
local function reopen_job(id, terms)
  local job = record_of(id)
  if job and job.state == 'done' then return end
  redis.call('DEL', job_prefix .. id)
  create_job(job_prefix .. id, open_jobs, id, group, terms)
  redis.call('ZADD', open_jobs, 'inf', id)
  update_job(record_of(id))
  has_jobs = true
  -- A parent that still waits for other children now waits for this one again.
  local child = cjson.decode(terms)
  local set = child.set and set_prefix .. child.set
  if not set or redis.call('HGET', set, 'total') == redis.call('HGET', set, 'ended') then return end
  redis.call('HINCRBY', set, 'ended', 0 - redis.call('HDEL', set, 'outcome:' .. child.index))
end
local function remove_letter(id)
  redis.call('XDEL', dlq, id)
  redis.call('HDEL', dlq_holds, id)
  local holder = redis.call('HGET', dlq_keeps, id)
  if holder then free_held_key(holder, id) end
  if redis.call('HINCRBY', dlq_counts, group, -1) <= 0 then redis.call('HDEL', dlq_counts, group) end
  if redis.call('XLEN', dlq) == 0 and #groups_of(dlq) == 0 then redis.call('DEL', dlq, dlq_counts, dlq_holds) end
end
-- A letter's journal, and its place among the fields. One of plain steps needs no mark, and stays as version 1 wrote it.
local function redriven_steps(fields)
  local steps, at = recorded(fields, 'steps')
  return find_line(steps, '{') and steps .. '{"redriven":true}\\n' or steps, at
end
local function redrive(letter)
  local fields = letter[2]
  local id, terms, steps, at = recorded(fields, 'id'), recorded(fields, 'job'), redriven_steps(fields)
  if at then fields[at] = steps end
  enqueue(id, fields)
  if terms ~= '' then reopen_job(id, terms) end
  remove_letter(letter[1])
end
`,
};
