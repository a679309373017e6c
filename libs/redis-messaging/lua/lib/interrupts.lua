-- Ends the blocking reads that wait on a key, so that their consumers look for work at once.
local interrupts = {}

local LIFE_MS = 2000
local is_sent = {}

function interrupts.send(key)
  if is_sent[key] then return end
  is_sent[key] = true
  redis.call('XADD', key, 'MAXLEN', 1, '*', 'woken', 1)
  redis.call('PEXPIRE', key, LIFE_MS)
end

return interrupts
