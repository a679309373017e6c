-- A job's hash. Its field `terms` holds the job's options as JSON.
local job_record = {}

local STATUS = {
  'id',
  'version',
  'state',
  'terms',
  'attempt',
  'progress',
  'result',
  'reason',
  'error',
  'standing',
}

function job_record.store(key, group, options)
  redis.call('HSET', key, 'group', group, 'terms', options, 'state', 'queued')
end

-- `index` is the group's sorted set of the jobs that have not ended, by the time of their id.
function job_record.index(index, ids)
  local rows = {}
  for i, id in ipairs(ids) do
    rows[2 * i - 1], rows[2 * i] = string.match(id, '^%d+'), id
  end
  if #ids > 0 then redis.call('ZADD', index, unpack(rows)) end
end

-- Keeps the record until this time at least, even if the job ends sooner.
function job_record.keep_until(key, time)
  redis.call('HSET', key, 'keepUntil', string.format('%d', time))
end

function job_record.has_ended(job)
  return job.state == 'done' or job.state == 'failed' or job.state == 'cancelled'
end

-- What callers see of a job, as names and values in turn.
function job_record.status_of(job)
  local status = {}
  for _, name in ipairs(STATUS) do
    if job[name] and job[name] ~= '' then
      status[#status + 1], status[#status + 2] = name, job[name]
    end
  end
  return status
end

-- Drops the stack from a stored error, in which it comes last.
function job_record.without_stack(failure)
  local at = string.find(failure, ',"stack":', 1, true)
  return at and string.sub(failure, 1, at - 1) .. '}' or failure
end

-- The `ChildOutcome` of a job that has ended, as JSON.
function job_record.outcome_of(job)
  local outcome = '{"id":"' .. job.id .. '"'
  if job.state == 'done' then
    return outcome .. (job.result ~= '' and ',"result":' .. job.result or '') .. '}'
  end
  if job.letter ~= '' then outcome = outcome .. ',"letter":"' .. job.letter .. '"' end
  if job.effects == '1' then outcome = outcome .. ',"hasEffects":true' end
  if job.thrown == '1' then outcome = outcome .. ',"hasThrown":true' end
  if job.kept == '1' then outcome = outcome .. ',"isKept":true' end
  local failure = job_record.without_stack(job.error)
  return outcome .. ',"reason":"' .. job.reason .. '","error":' .. failure .. '}'
end

return job_record
