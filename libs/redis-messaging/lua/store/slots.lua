-- The slots of a group that limits the concurrency of each key. The hash has the key of each ref
-- that holds a slot, `count:<key>`, and `waits:<key>` for the key's queues that wait for a slot.
local call = require('store.call')
local clock = require('lib.clock')
local keys = declare_keys('slots', 'round_robin_prefix')

local slots = {}

local function free(ref)
  local key = redis.call('HGET', keys.slots, ref)
  if not key then return end
  local waiting = redis.call('HGET', keys.slots, 'waits:' .. key) or ''
  redis.call('HDEL', keys.slots, ref, 'waits:' .. key)
  if redis.call('HINCRBY', keys.slots, 'count:' .. key, -1) <= 0 then
    redis.call('HDEL', keys.slots, 'count:' .. key)
  end
  for priority, kind in string.gmatch(waiting, '(%d)(%a)') do
    local turn = string.format('%d', clock.tick())
    redis.call('ZADD', keys.round_robin_prefix .. priority, 'NX', turn, priority .. kind .. key)
    call.note_ready()
  end
end

-- Frees the slots that these messages hold, if any.
function slots.free(messages)
  if redis.call('EXISTS', keys.slots) == 0 then return end
  for _, message in ipairs(messages) do
    if message.ref then free(message.ref) end
  end
end

-- Some of the refs that hold a slot.
function slots.sample_holders(count)
  local holders = {}
  for _, field in ipairs(redis.call('HRANDFIELD', keys.slots, count)) do
    if string.find(field, '^r?%d') then holders[#holders + 1] = field end
  end
  return holders
end

return slots
