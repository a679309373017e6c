import { ALLOW_OOM, BASICS, Script, TOUCH } from '../../redis/script.js';
import { ADD_ENTRY } from '../../store/scripts/add.js';

/** A repeat's recurrence as JSON, the time of its last tick or of its start, and Redis's clock. */
export type RepeatState = [recurrence: string, after: number, now: number];

/** The same step adds a tick and records its time, so each is made once, whoever asks and however often. */
const ADD_TICK = `
local function add_tick(stream, scheduled, id, recurrence, due, own_fields)
  local packed = redis.call('HGET', scheduled, id)
  if not packed then return end
  local fields, ttl, timing = cmsgpack.unpack(packed)
  if timing.recurrence ~= recurrence or timing.after >= due then return end
  timing.after = due
  -- Packed first, since add_entry puts the expiry among the fields.
  packed = cmsgpack.pack(fields, ttl, timing)
  add_entry(stream, own_fields or fields, ttl and due + ttl)
  redis.call('HSET', scheduled, id, packed)
end
`;

/**
 * Makes a tick of each repeat, unless it has been made or the repeat has changed.
 *
 * Keys: stream, scheduled entries. Arguments: an id, a recurrence and the tick's time, for each repeat.
 */
export const TICK: Script = new Script(`${ALLOW_OOM}${ADD_ENTRY}${ADD_TICK}${TOUCH}
for i = 1, #ARGV, 3 do add_tick(KEYS[1], KEYS[2], ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2])) end
touch(KEYS[2])
`);

/** Lua that tells whether a `@Repeat`'s group is missing, or has a tick that it has not finished. */
export const HAS_UNFINISHED = `
local function has_unfinished(key, name, its_suspended, its_redriven)
  local found = find_group(key, name)
  if not found or found.pending + redis.call('HLEN', its_suspended) + redis.call('XLEN', its_redriven) > 0 then return true end
  return redis.call('XRANGE', key, '(' .. found['last-delivered-id'], '+', 'COUNT', 1)[1] ~= nil
end
`;

/**
 * The same for a `@Repeat`, whose tick is held back until its group has finished the one before.
 *
 * Keys: stream, scheduled entries, the group's suspended messages, its redriven stream.
 * Arguments: group, id, recurrence, the tick's time, then its fields. Result: 0 where it is held back.
 */
export const TICK_ALONE: Script =
  new Script(`${ALLOW_OOM}${BASICS}${ADD_ENTRY}${ADD_TICK}${HAS_UNFINISHED}
local stream, scheduled, suspended, redriven = unpack(KEYS)
if has_unfinished(stream, ARGV[1], suspended, redriven) then return 0 end
add_tick(stream, scheduled, ARGV[2], ARGV[3], tonumber(ARGV[4]), { unpack(ARGV, 5) })
return 1
`);
