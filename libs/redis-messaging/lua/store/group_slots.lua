-- The slots of a group's `globalConcurrency`. For a single-message handler no slots are stored:
-- each message that a process holds counts as one slot. For a batch handler, the hash `batch_slots`
-- has how many batches each consumer may run. A consumer's slots count only while it holds a
-- message, so they are freed whenever its leases end.
local call = require('store.call')
local flat = require('lib.flat')
local keys = declare_keys('batch_slots')

local group_slots = {}

-- Every take renews this expiry.
local LIFE_MS = '60000'

-- How many more messages the caller may get. `held` has the number that each process holds, by its
-- consumer. `own` is the caller's `BatchSlots`, if it runs batches.
function group_slots.room(limit, held, own)
  local granted, free = flat.by_name(redis.call('HGETALL', keys.batch_slots)), limit
  for name in pairs(granted) do
    if not held[name] then redis.call('HDEL', keys.batch_slots, name) end
  end
  for name, count in pairs(held) do
    if not (own and name == call.consumer) then
      free = free - math.min(count, granted[name] or count)
    end
  end
  if not own then return free end
  return free < own.kept and 0 or own.spare + (free - own.kept) * own.size
end

-- Records the slots that a batch handler has with `count` more messages, and returns their number.
function group_slots.grant(own, count)
  local slots = own.kept + math.ceil(math.max(count - own.spare, 0) / own.size)
  if slots == 0 then
    redis.call('HDEL', keys.batch_slots, call.consumer)
  else
    redis.call('HSET', keys.batch_slots, call.consumer, slots)
    redis.call('PEXPIRE', keys.batch_slots, LIFE_MS)
  end
  return slots
end

return group_slots
