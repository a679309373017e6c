import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { STARTS } from '../lua/starts.js';

/**
 * Grants starts under the group's rate limit.
 *
 * Arguments: max, per, starts wanted.
 * Result: starts granted, and the ms until another can be.
 */
export const PERMIT: GroupScript = new GroupScript(
  [BASICS, STARTS],
  `
  local time, limit, wanted = now(), { max = tonumber(args[1]), per = tonumber(args[2]) }, math.min(tonumber(args[3]), 500)
  for granted = 0, wanted - 1 do
    local wait = start_wait(starts, limit, time)
    if wait > 0 then return { granted, wait } end
    note_start(starts, limit, time)
  end
  return { wanted, 0 }
`,
);
