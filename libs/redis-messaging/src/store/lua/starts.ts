/** Lua for a rate limit. A list holds the time of each recent start, so that no stretch of `per` ms has more than `max`. */
export const STARTS = `
-- The ms until there may be another start. The one that was \`max\` starts ago must have left the window.
local function start_wait(list_key, limit, time)
  local oldest = redis.call('LINDEX', list_key, string.format('%d', -limit.max))
  return oldest and math.max(oldest + limit.per - time + 1, 0) or 0
end
local function note_start(list_key, limit, time)
  redis.call('RPUSH', list_key, time)
  for _ = 1, 2 do
    if redis.call('LINDEX', list_key, '0') + limit.per >= time then break end
    redis.call('LPOP', list_key)
  end
  redis.call('PEXPIRE', list_key, limit.per + 1)
end
`;
