import { ALLOW_OOM, BASICS, Script } from '../../redis/script.js';
import { STORE_TIMED } from '../../store/lua/timing.js';

/**
 * Reads the state of a `@Repeat`. It first stores the caller's recurrence if that has just booted, or
 * if Redis has none.
 *
 * Keys: scheduled entries. Arguments: the runtime's skew, id, name, recurrence, 1 at a boot.
 * Result: a `RepeatState`.
 */
export const DECLARE_REPEAT: Script = new Script(`${ALLOW_OOM}${BASICS}${STORE_TIMED}
local scheduled, time, name = KEYS[1], now() + ARGV[1], ARGV[3]
if ARGV[5] == '1' or not find_named(scheduled, name) then
  store_repeat(scheduled, ARGV[2], {}, nil, { name = name, typedName = name, recurrence = ARGV[4] }, time)
end
local _, timing = find_named(scheduled, name)
return { timing.recurrence, timing.after, time }
`);
