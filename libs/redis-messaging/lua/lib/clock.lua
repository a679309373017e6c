-- Redis's clock. It is read once, so it stands still within a call.
local clock = {}

local micros, millis, ticks = nil, nil, 0

local function read()
  local time = redis.call('TIME')
  micros = time[1] * 1000000 + time[2]
  millis = math.floor(micros / 1000)
  return millis
end

-- In epoch ms. Lua prints a number with 14 digits, which is enough for this.
function clock.now()
  return millis or read()
end

-- In epoch µs, and one more at each call. Print it with '%d'.
function clock.tick()
  if not micros then read() end
  ticks = ticks + 1
  return micros + ticks
end

return clock
