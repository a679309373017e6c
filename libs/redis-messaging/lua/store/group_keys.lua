-- The keys that go when a group is removed.
local breaker = require('store.breaker')
local call = require('store.call')
local generations = require('store.generations')
local queued = require('states.queued')
local keys = declare_keys(
  'redriven',
  'retries',
  'attempts',
  'heads',
  'chains',
  'paused',
  'bulk_reads',
  'moved',
  'suspended',
  'timers',
  'waiters',
  'notifications',
  'handled_types',
  'unknown_types',
  'activity',
  'rules',
  'for_type',
  'read_count',
  'lost_counts'
)

local group_keys = {}

function group_keys.remove()
  redis.call('UNLINK', keys.redriven, keys.moved, keys.retries, keys.attempts)
  redis.call('UNLINK', keys.heads, keys.chains, keys.paused, keys.bulk_reads)
  redis.call('UNLINK', keys.suspended, keys.timers, keys.waiters, keys.notifications)
  redis.call('UNLINK', keys.handled_types, keys.unknown_types, keys.activity, keys.read_count)
  redis.call('UNLINK', keys.rules, keys.for_type)
  queued.drop_all()
  breaker.close()
  redis.call('HDEL', keys.lost_counts, call.group)
  -- The rest of `generations` is kept, so that a recreated group doesn't reuse an undone step's
  -- key.
  generations.forget_replay()
end

return group_keys
