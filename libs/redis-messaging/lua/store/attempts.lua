-- The failures and crashes of an unfinished message, as JSON by its ref. See `Attempts` in
-- src/store.
local flat = require('lib.flat')
local lists = require('lib.lists')
local keys = declare_keys('attempts')

local attempts = {}

function attempts.of(ref)
  return cjson.decode(redis.call('HGET', keys.attempts, ref) or '{}')
end

-- Each message's record as JSON, or false.
function attempts.read(messages)
  return lists.call('HMGET', keys.attempts, lists.pluck(messages, 'ref'))
end

-- The records among about `count` fields, by ref. They are the same at each call. The pattern
-- leaves out the journals, which share this hash.
function attempts.sample(count)
  local page = redis.call('HSCAN', keys.attempts, 0, 'MATCH', '[0-9r]*', 'COUNT', count)[2]
  local records = {}
  for i = 1, #page, 2 do
    records[page[i]] = cjson.decode(page[i + 1])
  end
  return records
end

-- Stores the `attempts` of the messages that have them.
function attempts.save(messages)
  local values = {}
  for _, message in ipairs(messages) do
    if message.attempts then flat.append(values, message.ref, cjson.encode(message.attempts)) end
  end
  lists.call('HSET', keys.attempts, values)
end

function attempts.delete(messages)
  lists.call('HDEL', keys.attempts, lists.pluck(messages, 'ref'))
end

return attempts
