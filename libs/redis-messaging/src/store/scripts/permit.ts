import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';

/**
 * Grants starts under a rate limit. The list holds the time of each recent start, so that no
 * stretch of `per` ms, wherever it begins, has more than `max`.
 *
 * Arguments: max, per, starts wanted.
 * Result: starts granted, and the ms until another can be.
 */
export const PERMIT: GroupScript = new GroupScript(
  [BASICS],
  `
  local time = now()
  local max, per, wanted = tonumber(args[1]), tonumber(args[2]), math.min(tonumber(args[3]), 500)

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
`,
);
