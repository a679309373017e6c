-- A rate limit. A list holds the time of each recent start, so that no stretch of `limit.per` ms
-- has more than `limit.max`. A start may be made once the one `max` before it has left that window.
local clock = require('lib.clock')

local starts = {}

local function count_expired(times, limit)
  for i, time in ipairs(times) do
    if time + limit.per >= clock.now() then return i - 1 end
  end
  return #times
end

-- The ms until there may be another start.
function starts.wait(list, limit)
  local oldest = redis.call('LINDEX', list, string.format('%d', -limit.max))
  return oldest and math.max(oldest + limit.per - clock.now() + 1, 0) or 0
end

-- How many of `wanted` starts may be made now.
function starts.room(list, limit, wanted)
  wanted = math.min(wanted, limit.max)
  local first, last = string.format('%d', -limit.max), string.format('%d', wanted - limit.max - 1)
  local times = redis.call('LRANGE', list, first, last)
  return wanted - #times + count_expired(times, limit)
end

function starts.add(list, limit, count)
  if count == 0 then return end
  local times, now = {}, string.format('%d', clock.now())
  for i = 1, count do
    times[i] = now
  end
  redis.call('RPUSH', list, unpack(times))
  local expired = count_expired(redis.call('LRANGE', list, '0', 2 * count - 1), limit)
  if expired > 0 then redis.call('LTRIM', list, expired, '-1') end
  redis.call('PEXPIRE', list, limit.per + 1)
end

-- Takes back `count` starts that were added at `time` and never made.
function starts.remove(list, limit, count, time)
  if time + limit.per >= clock.now() then redis.call('LREM', list, '-' .. count, time) end
end

return starts
