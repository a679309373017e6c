-- Redis's clock. It is read once, so it stands still within a call.
local clock = {}

local started_at, ticks = nil, 0

local function start_time()
  if not started_at then
    local time = redis.call('TIME')
    started_at = time[1] * 1000000 + time[2]
  end
  return started_at
end

-- In epoch ms. Lua prints a number with 14 digits, which is enough for this.
function clock.now()
  return math.floor(start_time() / 1000)
end

-- In epoch µs, and one more at each call. Print it with '%d'.
function clock.tick()
  ticks = ticks + 1
  return start_time() + ticks
end

return clock
