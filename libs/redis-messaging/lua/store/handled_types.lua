-- The types of event that a group's processes have methods for, in a sorted set by when such a
-- process was last seen.
local call = require('store.call')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local keys = declare_keys('handled_types')

local handled_types = {}

-- Messages of a type are left for the processes that handle it, until no such process has been seen
-- for this long.
handled_types.KEPT_MS = 600000

-- The ms since a process with a method for this type was seen.
function handled_types.absence_of(name)
  return clock.now() - (redis.call('ZSCORE', keys.handled_types, name) or 0)
end

-- If a running process finds that its own type was not announced recently, Redis has lost the set
-- or has been down. The other processes then get half a lease to announce their types. The score of
-- the member '' is that deadline.
function handled_types.note_gap(own_type)
  local lease, time = consumers.lease_of(call.consumer), clock.now()
  if handled_types.absence_of(own_type) <= lease then return end
  redis.call('ZADD', keys.handled_types, time + math.floor(lease / 2), '', time, own_type)
  redis.call('PEXPIRE', keys.handled_types, handled_types.KEPT_MS)
end

function handled_types.may_be_incomplete()
  return handled_types.absence_of('') < 0
end

function handled_types.announce(names)
  local time = clock.now()
  for _, name in ipairs(names) do
    redis.call('ZADD', keys.handled_types, time, name)
  end
  redis.call('ZREMRANGEBYSCORE', keys.handled_types, '-inf', time - handled_types.KEPT_MS)
  redis.call('PEXPIRE', keys.handled_types, handled_types.KEPT_MS)
end

return handled_types
