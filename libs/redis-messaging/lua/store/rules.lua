-- The rules of a group's queues. See `QueueRules` in src/store.
--
-- During a deploy, processes may have different rules. They all follow the rules of the live
-- consumer that booted last. So a change applies at once, and is reverted if the new processes
-- stop.
--
-- The sorted set has `<consumer>\n<its rules as JSON>`, by when that consumer booted.
local call = require('store.call')
local consumers = require('wire.consumers')
local keys = declare_keys('stream', 'rules')

local rules = {}

local LIFE_MS = '60000'

local function parse(member)
  return string.match(member, '^([^\n]*)\n(.*)')
end

local function newest()
  return redis.call('ZRANGE', keys.rules, '-1', '-1')[1]
end

local function forget_dead(is_live)
  for _, member in ipairs(redis.call('ZRANGE', keys.rules, '0', '-1')) do
    if not is_live[parse(member)] then redis.call('ZREM', keys.rules, member) end
  end
end

-- The group's rules as the last call of `rules.agree` left them, or nil.
function rules.stored()
  local member = newest()
  return member and cjson.decode((select(2, parse(member))))
end

-- Stores the caller's rules, and returns the group's. `known` has the stream's consumers, as XINFO
-- describes them.
function rules.agree(own_json, booted_at, known)
  local is_live = { [call.consumer] = true }
  for _, consumer in ipairs(known) do
    if consumer.idle <= consumers.lease_of(consumer.name, 0) then is_live[consumer.name] = true end
  end
  local is_new = redis.call('ZADD', keys.rules, booted_at, call.consumer .. '\n' .. own_json) == 1
  redis.call('PEXPIRE', keys.rules, LIFE_MS)
  -- Others must see that the caller is alive, even before its first sweep.
  if is_new then redis.call('XGROUP', 'CREATECONSUMER', keys.stream, call.group, call.consumer) end
  if is_new or not is_live[parse(newest())] then forget_dead(is_live) end
  return rules.stored()
end

return rules
