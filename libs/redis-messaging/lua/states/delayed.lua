-- The message waits for its retry, or waits so that another process has a chance to take it. The
-- sorted set `retries` has the due time of each ref.
local attempts = require('store.attempts')
local claims = require('store.claims')
local consumers = require('wire.consumers')
local flat = require('lib.flat')
local jobs = require('store.jobs')
local lists = require('lib.lists')
local keys = declare_keys('retries')

local delayed = { name = 'delayed', is_pending = true, yields_to_cancel = true }

-- Each message has its `due` time, and new `attempts` if its run has failed.
function delayed.enter(messages)
  local values = {}
  for _, message in ipairs(messages) do
    flat.append(values, message.due, message.ref)
  end
  attempts.save(messages)
  lists.call('ZADD', keys.retries, values)
  claims.move(messages, consumers.DELAYED)
end

function delayed.leave(messages)
  if redis.call('EXISTS', keys.retries) == 0 then return end
  lists.call('ZREM', keys.retries, lists.pluck(messages, 'ref'))
end

function delayed.update_jobs(messages)
  for _, message in ipairs(messages) do
    local record = message.attempts
    if record then
      jobs.update(
        message.job,
        'state',
        'retrying',
        unpack(record.error and { 'error', record.error } or {})
      )
    end
  end
end

function delayed.due_time_of(ref)
  return redis.call('ZSCORE', keys.retries, ref)
end

-- Brings a due time forward. It has no effect on a ref that has none.
function delayed.hasten(ref, due)
  redis.call('ZADD', keys.retries, 'XX', 'LT', due, ref)
end

-- Sets a ref's due time if it has none. Returns 1 if the due time was missing, and otherwise 0.
function delayed.restore(ref, due)
  return redis.call('ZADD', keys.retries, 'NX', due, ref)
end

return delayed
