-- The delayed messages that a process has left to others, since it has no method for their type. A
-- consumer that has the method takes them before they are due, so the others need not keep looking.
--
-- The sorted set's members have the format of `wire.queue_members`, with the SHA-1 of the type as
-- the queue's name. A member's delivery count shows whether the message has been taken since.
local lists = require('lib.lists')
local queue_members = require('wire.queue_members')
local keys = declare_keys('for_type')

local for_type = {}

-- Longer than any of the messages is delayed for.
local LIFE_MS = '180000'

function for_type.count()
  return redis.call('ZCARD', keys.for_type)
end

-- Each message has its `type`.
function for_type.add(messages)
  for _, message in ipairs(messages) do
    local start = queue_members.format(redis.sha1hex(message.type), message.ref, '')
    redis.call('ZREMRANGEBYLEX', keys.for_type, queue_members.range_of(start))
    redis.call('ZADD', keys.for_type, '0', start .. message.count)
  end
  redis.call('PEXPIRE', keys.for_type, LIFE_MS)
end

-- Removes up to `limit` messages of the `HandledTypes`, and returns the `ref` and `count` of each.
function for_type.pop(types, limit)
  local found, members = {}, {}
  for name in pairs(types.handled) do
    local prefix = redis.sha1hex(name)
    local from, to = queue_members.range_of(prefix)
    local page = redis.call('ZRANGE', keys.for_type, from, to, 'BYLEX', 'LIMIT', 0, limit - #found)
    for _, member in ipairs(page) do
      local ref, count = queue_members.parse(member, prefix)
      found[#found + 1], members[#members + 1] = { ref = ref, count = count }, member
    end
  end
  lists.call('ZREM', keys.for_type, members)
  return found
end

return for_type
