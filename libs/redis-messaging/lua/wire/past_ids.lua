-- An outbox row that was written while its own id was in use is a repeat, even if it reaches Redis
-- later. So a string keeps the id's last owner for a day after the id has become free.
local past_ids = {}

local KEPT_MS = 86400000

-- These follow an own id's key. They can't be part of one, since a `%` is escaped there.
past_ids.JOB = '%job'
past_ids.SCHEDULE = '%schedule'

-- The id is free in `life` ms. `owner` has the `id` that it stood for, and any `group` and `type`.
function past_ids.store(key, owner, life)
  redis.call('SET', key, cjson.encode(owner), 'PX', string.format('%d', life + KEPT_MS))
end

-- The owner, if the id has become free within the last `age` ms.
function past_ids.find(key, age)
  local left = redis.call('PTTL', key)
  local is_recent = left > 0 and left <= KEPT_MS and KEPT_MS - left < age
  return is_recent and cjson.decode(redis.call('GET', key)) or nil
end

return past_ids
