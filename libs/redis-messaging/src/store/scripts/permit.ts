import { BASICS } from '../../redis/script.js';
import type { GroupScript } from '../group-script.js';
import { legacyScript } from '../legacy-script.js';
import { STARTS } from '../lua/starts.js';

/** Starts that were granted at one time, in epoch ms on Redis's clock. */
export type Permits = readonly [count: number, time: number];

/** The starts granted, and the ms until another can be. */
export type Grant = readonly [...Permits, wait: number];

/**
 * Takes back starts that were granted and never made, and grants more under the group's rate limit.
 *
 * Arguments: max, per, starts wanted, the unused `Permits`. Result: a `Grant`.
 */
export const PERMIT: GroupScript = legacyScript(
  [BASICS, STARTS],
  `
  local time, limit, wanted = now(), { max = tonumber(args[1]), per = tonumber(args[2]) }, math.min(tonumber(args[3]), 500)
  if args[4] ~= '0' and args[5] + limit.per >= time then redis.call('LREM', starts, '-' .. args[4], args[5]) end
  for granted = 0, wanted - 1 do
    local wait = start_wait(starts, limit, time)
    if wait > 0 then return { granted, time, wait } end
    note_start(starts, limit, time)
  end
  return { wanted, time, 0 }
`,
);
