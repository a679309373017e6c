import { ALLOW_OOM, BASICS, Script } from '../../redis/script.js';
import { STORE_TIMED } from '../../store/lua/timing.js';
import type { RepeatState } from './tick.js';

/**
 * Reads the state of a `@Repeat`, and settles whose recurrence holds if processes differ.
 *
 * A process that has just booted stores its own. Each process whose recurrence is the stored one
 * renews a lease on it. Once that lease has run out, a process with another recurrence takes over.
 * A recurrence that was stored with no lease holds until the next boot.
 *
 * Keys: scheduled entries. Arguments: the runtime's skew, id, name, recurrence, lease, 1 at a boot.
 * Result: a `Declaration`.
 */
export const DECLARE_REPEAT: Script = new Script(`${ALLOW_OOM}${BASICS}${STORE_TIMED}
local scheduled, name, own, is_boot = KEYS[1], ARGV[3], ARGV[4], ARGV[6] == '1'
local clock = now()
local time = clock + ARGV[1]

-- A process that takes over misses no tick since the holder was last seen. If the holder had
-- displaced its recurrence and never ticked, it goes on where it was.
local function resume_after(held)
  local displaced = held.after == held.start and held.displaced
  if displaced and displaced.recurrence == own then return displaced.after end
  return math.max(held.after, held.seenAt)
end

local _, timing = find_named(scheduled, name)
if not timing then
  timing = { name = name, recurrence = own, after = time }
elseif timing.recurrence ~= own then
  if not is_boot and (timing.heldUntil or math.huge) > clock then
    return { timing.recurrence, timing.after, time, timing.heldUntil and timing.heldUntil - clock or false }
  end
  local after = is_boot and math.max(time, timing.after) or resume_after(timing)
  local displaced = { recurrence = timing.recurrence, after = timing.after }
  timing = { name = name, recurrence = own, after = after, start = after, displaced = displaced }
end
timing.seenAt, timing.heldUntil = time, math.max(clock + ARGV[5], timing.heldUntil or 0)
store_named(scheduled, ARGV[2], {}, nil, timing)
return { own, timing.after, time, false }
`);

/** `heldFor` is the ms that are left of another recurrence's lease. */
export type Declaration = [...RepeatState, heldFor: number | null];
