-- Describes a pending message of `store.find`, as a `PendingReply`.
local attempts = require('store.attempts')
local clock = require('lib.clock')
local delayed = require('states.delayed')
local running = require('states.running')
local keys = declare_keys('activity')

local reports = {}

-- How long the message has been running. Renewing a lease resets the idle time, so this reads the
-- start time from the consumer's `Activity` report.
local function running_for(message)
  local consumer = message.consumer
  reports[consumer] = reports[consumer]
    or cjson.decode(redis.call('HGET', keys.activity, consumer) or '{"started":{}}')
  local started = reports[consumer].started[message.ref]
  return math.max(message.idle, started and clock.now() - started or 0)
end

return function(message)
  return {
    message.state.name,
    message.idle,
    attempts.read({ message })[1],
    message.state == delayed and delayed.due_time_of(message.ref),
    message.state == running and { message.consumer, running_for(message) },
  }
end
