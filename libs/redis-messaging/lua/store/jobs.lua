-- The records of a group's jobs. `transition` keeps a job's state in step with its message's.
local call = require('store.call')
local child_sets = require('store.child_sets')
local clock = require('lib.clock')
local flat = require('lib.flat')
local job_record = require('wire.job_record')
local lists = require('lib.lists')
local watchers = require('store.watchers')
local keys = declare_keys('job_prefix', 'own_id_prefix', 'open_jobs')

local jobs = {}

-- A child that is redriven on its own keeps its record this long, since its outcome may reach its
-- parent late.
local LONE_CHILD_LIFE_MS = 30 * 86400000

local has_open_jobs

function jobs.key_of(id)
  return keys.job_prefix .. id
end

-- The record of one of this group's jobs, with its `id`, or nil.
function jobs.find(id)
  local fields = redis.call('HGETALL', keys.job_prefix .. id)
  -- The nil fields preallocate the table, since growing it costs more than reading the record.
  local job = {
    id = id,
    group = nil,
    terms = nil,
    state = nil,
    version = nil,
    attempt = nil,
    interrupted = nil,
    result = nil,
  }
  for i = 1, #fields, 2 do
    job[fields[i]] = fields[i + 1]
  end
  return job.group == call.group and job or nil
end

-- The id that a job was submitted with, or false.
function jobs.own_id_of(id)
  local options = redis.call('HGET', keys.job_prefix .. id, 'terms')
  return options and cjson.decode(options).id or false
end

local function set_life_of_ids(job, options, life)
  if not (options.id or job.hasAliases) then return end
  require('wire.own_ids').set_life(keys.own_id_prefix, job, options, life)
end

-- Sets each message's `job`, to false if it is not a job or its job has ended. A `job` that is
-- already set is kept. Two entries of the same message share one record.
function jobs.attach(messages)
  local found = {}
  for _, message in ipairs(messages) do
    if message.job == nil then
      if has_open_jobs == nil then has_open_jobs = redis.call('EXISTS', keys.open_jobs) == 1 end
      local job = has_open_jobs and (found[message.id] or jobs.find(message.id))
      if job then found[message.id] = job end
      message.job = job and not job_record.has_ended(job) and job or false
    end
  end
  return messages
end

-- Whether the message's job has been cancelled, and nothing has acted on that yet.
function jobs.is_cancel_due(message)
  return message.job and message.job.cancelled and not message.job.undoing
end

-- Creates the records of new jobs. `options[i]` has the options of `ids[i]`, as JSON.
function jobs.create(ids, options)
  job_record.index(keys.open_jobs, ids)
  for i, id in ipairs(ids) do
    job_record.store(keys.job_prefix .. id, call.group, options[i])
  end
  if #ids > 0 then has_open_jobs = true end
end

-- Sets a field that callers don't see. A value of nil deletes it.
function jobs.set(job, name, value)
  if job[name] == value then return end
  job[name] = value
  if value == nil then return redis.call('HDEL', keys.job_prefix .. job.id, name) end
  redis.call('HSET', keys.job_prefix .. job.id, name, value)
end

-- A watcher with no stream is skipped, since it has either gone or will read the record itself. But
-- if the record will expire soon, the status is sent anyway.
local function tell_watchers(job)
  local status, is_final = job_record.status_of(job), job_record.has_ended(job)
  local is_last_chance = is_final and cjson.decode(job.terms).keepFor < watchers.LIFE_MS
  for watcher in string.gmatch(job.watchers, '%x+') do
    if is_last_chance then
      watchers.send(watcher, status)
    else
      watchers.tell_status(watcher, job.id, status, is_final)
    end
  end
end

local now_text

-- Sets fields, given as alternating names and values, and notifies the job's watchers. The record's
-- version is based on the clock, so that it keeps increasing after a failover.
function jobs.update(job, ...)
  local last = tonumber(job.version or 0)
  now_text = now_text or tostring(clock.now())
  job.version = last < clock.now() and now_text or string.format('%d', last + 1)
  redis.call('HSET', keys.job_prefix .. job.id, 'version', job.version, ...)
  local changes = { ... }
  for i = 1, #changes, 2 do
    job[changes[i]] = changes[i + 1]
  end
  if job.watchers then tell_watchers(job) end
end

-- These messages have left the source stream, so no repair may look for their jobs there.
function jobs.note_moved(messages)
  local values = {}
  for _, message in ipairs(messages) do
    flat.append(values, 'inf', message.id)
  end
  lists.call('ZADD', keys.open_jobs, values)
end

-- Sets the expiry of ended jobs' records, and reports the outcomes of children to their parents.
function jobs.close(ended)
  local outcomes = {}
  for _, job in ipairs(ended) do
    local options = cjson.decode(job.terms)
    if job.unsettled == '1' then jobs.set(job, 'unsettled', nil) end
    local life = math.max(options.keepFor, job.keepUntil and job.keepUntil - call.time() or 0)
    redis.call('PEXPIRE', keys.job_prefix .. job.id, string.format('%d', life))
    set_life_of_ids(job, options, life)
    local outcome = options.set and job_record.outcome_of(job)
    if outcome then
      outcomes[#outcomes + 1] = { token = options.set, index = options.index, outcome = outcome }
    end
    -- The parent has already received this child's failure, so the new outcome goes in a new set.
    if job.lone then
      local token = options.set .. '/' .. job.id .. '.' .. job.version
      child_sets.open(token, 1, options.parent)
      outcomes[#outcomes + 1] = { token = token, index = 0, outcome = outcome }
    end
  end
  child_sets.record(outcomes)
end

local function store_failure(job, ending)
  local function flag(name)
    return ending[name] and '1' or ''
  end
  -- stylua: ignore
  jobs.update(job,
    'state', job.cancelled and 'cancelled' or 'failed',
    'reason', ending.reason,
    'error', ending.failure,
    'letter', ending.letter or '',
    'standing', job.cancelled and (ending.standing or '[]') or '',
    'effects', flag('has_effects'),
    'thrown', flag('has_thrown'),
    'kept', flag('is_kept'),
    'unsettled', flag('is_unsettled'))
end

-- Ends the messages' jobs. Each message's `ending` either has a `result`, or is a failure from
-- `store.give_up`. A job whose dead letter is unsettled is closed only when that letter is removed.
function jobs.finish(messages)
  local closing = {}
  for _, message in ipairs(messages) do
    local job, ending = message.job, message.ending
    if ending.reason then
      store_failure(job, ending)
    elseif job.error then
      jobs.update(job, 'state', 'done', 'result', ending.result, 'error', '')
    else
      jobs.update(job, 'state', 'done', 'result', ending.result)
    end
    if not ending.is_unsettled then closing[#closing + 1] = job end
  end
  lists.call('ZREM', keys.open_jobs, lists.pluck(messages, 'id'))
  jobs.close(closing)
end

-- Creates a new record for a job that is to run again, and returns it, or false if the job is done.
-- The flags that say that an earlier run may have taken effect are carried over. The old record may
-- have expired, so `letter` has the dead letter's copies: `was_interrupted` and `has_thrown`.
function jobs.reopen(id, options, letter)
  local old, key = jobs.find(id), jobs.key_of(id)
  if old and old.state == 'done' then return false end
  redis.call('DEL', key)
  jobs.create({ id }, { options })
  local job = jobs.find(id)
  jobs.note_moved({ job })
  if old and old.interrupted or letter.was_interrupted then jobs.set(job, 'interrupted', '2') end
  if old and old.thrown == '1' or not old and letter.has_thrown then
    jobs.set(job, 'thrown', '1')
  end
  if old and old.hasAliases then jobs.set(job, 'hasAliases', '1') end

  local child = cjson.decode(options)
  set_life_of_ids(job, child, -1)
  if child.set and child_sets.is_complete(child.set) then
    if child.parent then jobs.set(job, 'lone', '1') end
    job_record.keep_until(key, call.time() + LONE_CHILD_LIFE_MS)
  elseif child.set then
    child_sets.forget_outcome(child.set, child.index)
  end
  return job
end

return jobs
