import { ALLOW_OOM, BASICS, Script } from '../../redis/script.js';

/**
 * Grants starts under a rate limit. The list holds the time of each recent start, so that no
 * stretch of `per` ms, wherever it begins, has more than `max`.
 *
 * Keys: recent starts. Arguments: max, per, starts wanted.
 * Result: starts granted, and the ms until another can be.
 */
export const PERMIT: Script = new Script(`${ALLOW_OOM}${BASICS}
local starts, time = KEYS[1], now()
local max, per, wanted = tonumber(ARGV[1]), tonumber(ARGV[2]), math.min(tonumber(ARGV[3]), 500)

local wait, granted = 0, 0
while granted < wanted do
  -- The start that was \`max\` starts ago must have left the window.
  local oldest = redis.call('LLEN', starts) >= max and redis.call('LINDEX', starts, -max)
  if oldest and oldest + per >= time then
    wait = oldest + per - time + 1
    break
  end
  redis.call('RPUSH', starts, time)
  granted = granted + 1
end

for _ = 1, granted + 100 do
  local oldest = redis.call('LINDEX', starts, 0)
  if not oldest or oldest + per >= time then break end
  redis.call('LPOP', starts)
end
if granted > 0 then redis.call('PEXPIRE', starts, per + 1) end
return { granted, wait }
`);
