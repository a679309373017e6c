import type { Fields } from '../../wire/fields.js';
import { GroupScript } from '../group-script.js';
import { TAKE_WAITING } from '../lua/take-waiting.js';

/**
 * Takes the work that a read of new entries can't see. Released entries come first, in stream order,
 * and are never read ahead, or they would hop from one busy process to the next. Then redriven
 * entries, due ones and suspended messages whose wait is over take turns. Due ones are retries, and
 * entries whose key has come free. A paused group gets nothing.
 *
 * Arguments: free slots, room in all, a number that says who has the first turn. Result: a `TakeResult`.
 */
export const TAKE: GroupScript = new GroupScript(
  [TAKE_WAITING],
  `
  local has_suspended = redis.call('EXISTS', wakes)
  if redis.call('EXISTS', paused) == 1 then return { {}, has_suspended, 'paused', false } end
  local free, room, taken = tonumber(args[1]), tonumber(args[2]), {}
  local left, next_due_in = take_waiting(me, args[3],
    function(is_released) return #taken < (is_released and free or room) end,
    function(...) taken[#taken + 1] = taken_entry(...) end)
  return { taken, has_suspended, left == 'released' and left, next_due_in, not left and find_group(stream, group)['last-delivered-id'] or nil }
`,
);

export type TakenEntry = [
  ref: string,
  count: number,
  history: string | null,
  steps: string,
  fields: Fields,
];

export type TakeResult = [
  taken: TakenEntry[],
  hasSuspended: 0 | 1,
  /** Why no new entries may be read: the group is paused, or released ones, which are older, remain. */
  holdBack: 'paused' | 'released' | null,
  /** The ms until there is more to take, where that is known. */
  nextDueIn: number | null,
  /** The last id that the group has read, where nothing is left to take. */
  position?: string,
  /** From `TAKE_FROM_LINES`: 1 where no new message is left in the lines. */
  needsMore?: 0 | 1,
];
