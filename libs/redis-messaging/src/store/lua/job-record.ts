import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';
import { MOVED } from './moved.js';

/** Lua that makes a job's record. The index holds the jobs that have not ended, by the time of their id. */
export const CREATE_JOB = `
local function create_job(key, index, id, job_group, terms)
  redis.call('HSET', key, 'group', job_group, 'terms', terms, 'state', 'queued')
  redis.call('ZADD', index, string.match(id, '^%d+'), id)
end
-- A repeated dedupeKey gives the first job's id, so that job's record must last as long as the key.
local function keep_job_until(key, time)
  redis.call('HSET', key, 'keepUntil', string.format('%d', time))
end
`;

/** Lua that drops the stack from a stored error, where it comes last. */
export const WITHOUT_STACK = `
local function without_stack(failure)
  local at = string.find(failure, ',"stack":', 1, true)
  return at and string.sub(failure, 1, at - 1) .. '}' or failure
end
`;

/** How long a set outlasts the news of its end, so that a late run of its parent submits nothing. */
export const SET_LIFE_MS = 86_400_000;

/** Lua that gathers the outcomes of a set of children, and leaves a notice for their parent once it has all. */
export const CHILD_SET = `
local function notify_if_complete(token)
  local total, ended = unpack(redis.call('HMGET', set_prefix .. token, 'total', 'ended'))
  if total ~= ended then return end
  redis.call('PEXPIRE', set_prefix .. token, ${SET_LIFE_MS}, 'XX')
  redis.call('HINCRBY', notices, 'ended:' .. token, 1)
  has_notices = 1
end
local totals = {}
local function record_outcome(token, index, outcome)
  local set = set_prefix .. token
  totals[token] = totals[token] or tonumber(redis.call('HGET', set, 'total') or '')
  if not totals[token] or redis.call('HSET', set, string.format('outcome:%d', index), outcome) == 0 then return end
  if redis.call('HINCRBY', set, 'ended', '1') == totals[token] then notify_if_complete(token) end
end
`;

/** How long a watcher's stream outlives the watcher. */
export const CHANGES_LIFE_MS = 60_000;

/** Lua that changes a job's record, and tells its watchers. Every way in which a job ends goes through `end_job`. */
export const JOB_RECORD: Fragment = {
  uses: [BASICS, MOVED, WITHOUT_STACK, CHILD_SET],
  lua: `
local function record_of(id)
  local flat = redis.call('HGETALL', job_prefix .. id)
  -- Made with room for the usual fields, since growing a table costs more than reading it does.
  local job = { id = id, group = nil, terms = nil, state = nil, version = nil, attempt = nil, interrupted = nil, result = nil }
  for i = 1, #flat, 2 do job[flat[i]] = flat[i + 1] end
  return job.group == group and job or nil
end
local function mark_cancelled(job)
  job.cancelled = 1
  redis.call('HSET', job_prefix .. job.id, 'cancelled', 1)
end
local function is_cancel_due(job)
  return job and job.cancelled and not job.undoing
end
local function has_ended(job)
  return job.state == 'done' or job.state == 'failed' or job.state == 'cancelled'
end
-- The job of a ref or an id, unless it has ended. A group with no jobs pays one look for each script.
local has_jobs
local function open_job(ref)
  if has_jobs == nil then has_jobs = redis.call('EXISTS', open_jobs) == 1 end
  local job = has_jobs and record_of(id_of(ref))
  return job and not has_ended(job) and job or nil
end
local function status_of(job)
  local status = {}
  for _, name in ipairs({ 'id', 'version', 'state', 'terms', 'attempt', 'progress', 'result', 'reason', 'error', 'standing' }) do
    if job[name] and job[name] ~= '' then status[#status + 1], status[#status + 2] = name, job[name] end
  end
  return status
end
local told = {}
local function tell(watcher, fields)
  redis.call('XADD', changes_prefix .. watcher, '*', unpack(fields))
  told[watcher] = told[watcher] or redis.call('PEXPIRE', changes_prefix .. watcher, ${CHANGES_LIFE_MS}, 'NX')
end
-- Takes names and values in turn. The version follows the clock, so that it grows across a failover too.
local job_time, job_time_text
local function update_job(job, ...)
  job_time = job_time or now()
  job_time_text = job_time_text or tostring(job_time)
  local last = tonumber(job.version or 0)
  job.version = last < job_time and job_time_text or string.format('%d', last + 1)
  redis.call('HSET', job_prefix .. job.id, 'version', job.version, ...)
  local changes = { ... }
  for i = 1, #changes, 2 do job[changes[i]] = changes[i + 1] end
  if not job.watchers then return end
  for watcher in string.gmatch(job.watchers, '%x+') do tell(watcher, status_of(job)) end
end
local function outcome_of(job)
  local outcome = '{"id":"' .. job.id .. '"'
  if job.state == 'done' then return outcome .. (job.result ~= '' and ',"result":' .. job.result or '') .. '}' end
  if job.letter ~= '' then outcome = outcome .. ',"letter":"' .. job.letter .. '"' end
  if job.effects == '1' then outcome = outcome .. ',"hasEffects":true' end
  if job.thrown == '1' then outcome = outcome .. ',"hasThrown":true' end
  if job.kept == '1' then outcome = outcome .. ',"isKept":true' end
  return outcome .. ',"reason":"' .. job.reason .. '","error":' .. without_stack(job.error) .. '}'
end
-- Starts the time for which the record is kept, and gives a child's outcome to its parent.
local function close_job(job)
  local terms = cjson.decode(job.terms)
  if job.unsettled == '1' then redis.call('HDEL', job_prefix .. job.id, 'unsettled') end
  local life = math.max(terms.keepFor, job.keepUntil and job.keepUntil - now() - skew or 0)
  redis.call('PEXPIRE', job_prefix .. job.id, string.format('%d', life))
  if terms.set then record_outcome(terms.set, terms.index, outcome_of(job)) end
  if not job.lone then return end
  -- The parent has had this child's failure already, so the new outcome goes to it in a set of its own.
  local token = terms.set .. '/' .. job.id .. '.' .. job.version
  redis.call('HSET', set_prefix .. token, 'total', 1, 'parent', terms.parent, 'ended', 0)
  record_outcome(token, 0, outcome_of(job))
end
-- The ending has a result, or a reason, a failure and the flags of a ChildOutcome. If its letter is
-- unsettled, the job is closed only when that letter goes.
local function end_job(job, ending)
  if ending.reason then
    local function flag(name) return ending[name] and '1' or '' end
    update_job(job, 'state', job.cancelled and 'cancelled' or 'failed', 'reason', ending.reason, 'error', ending.failure,
      'letter', ending.letter or '', 'standing', job.cancelled and (ending.standing or '[]') or '',
      'effects', flag('has_effects'), 'thrown', flag('has_thrown'), 'kept', flag('is_kept'), 'unsettled', flag('is_unsettled'))
  else
    update_job(job, 'state', 'done', 'result', ending.result, unpack(job.error and { 'error', '' } or {}))
  end
  redis.call('ZREM', open_jobs, job.id)
  if not ending.is_unsettled then close_job(job) end
end
`,
};
