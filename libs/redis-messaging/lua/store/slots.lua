-- The slots of a group that limits the concurrency of each key. The hash maps each ref that holds a
-- slot to its key. `count:<key>` is the number of slots that a key uses. `waits:<key>` lists the
-- key's queues that wait for a slot, each by the first two characters of its name: priority and
-- kind.
local call = require('store.call')
local keys = declare_keys('slots')

local slots = {}

local function free(ref)
  local key = redis.call('HGET', keys.slots, ref)
  if not key then return end
  local waiting = redis.call('HGET', keys.slots, 'waits:' .. key) or ''
  redis.call('HDEL', keys.slots, ref, 'waits:' .. key)
  if redis.call('HINCRBY', keys.slots, 'count:' .. key, '-1') <= 0 then
    redis.call('HDEL', keys.slots, 'count:' .. key)
  end
  for start in string.gmatch(waiting, '%d%a') do
    require('store.round_robin').add({ start .. key })
    call.note_ready()
  end
end

function slots.are_in_use()
  return redis.call('EXISTS', keys.slots) == 1
end

-- Frees the slots that these messages hold, if any.
function slots.free(messages)
  if not slots.are_in_use() then return end
  for _, message in ipairs(messages) do
    if message.ref then free(message.ref) end
  end
end

function slots.count_of(key)
  return tonumber(redis.call('HGET', keys.slots, 'count:' .. key) or 0)
end

function slots.take(ref, key)
  free(ref)
  redis.call('HSET', keys.slots, ref, key)
  redis.call('HINCRBY', keys.slots, 'count:' .. key, '1')
end

-- Notes that a queue waits for a slot. It rejoins the round-robin order when its key frees a slot.
function slots.wait(key, queue)
  local waiting = redis.call('HGET', keys.slots, 'waits:' .. key) or ''
  local start = string.sub(queue, 1, -#key - 1)
  if string.find(waiting, start, 1, true) then return end
  redis.call('HSET', keys.slots, 'waits:' .. key, waiting .. start)
end

-- Some of the refs that hold a slot.
function slots.sample_holders(count)
  local holders = {}
  for _, field in ipairs(redis.call('HRANDFIELD', keys.slots, count)) do
    if string.find(field, '^r?%d') then holders[#holders + 1] = field end
  end
  return holders
end

-- The keys that have `limit` slots or more, among up to `count` fields of the hash.
function slots.sample_full_keys(limit, count)
  local fields, full = redis.call('HRANDFIELD', keys.slots, count, 'WITHVALUES'), {}
  for i = 1, #fields, 2 do
    local key = string.match(fields[i], '^count:(.*)')
    if key and tonumber(fields[i + 1]) >= limit then full[#full + 1] = key end
  end
  return full
end

function slots.drop_all()
  redis.call('UNLINK', keys.slots)
end

return slots
