import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import { HAS_UNFINISHED } from '../../schedules/scripts/tick.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { FIND_TIMED } from '../../store/lua/timing.js';
import { ADD_ENTRY } from '../../store/scripts/add.js';
import { Fields } from '../../wire/fields.js';
import { repeatField } from '../../wire/keys.js';

const TIMING_ROW = `
local function row_of(id, packed, with_fields)
  spend({ packed })
  local fields, _, timing = cmsgpack.unpack(packed)
  return { id, timing and cjson.encode(timing) or '{}', with_fields and fields or {} }
end
`;

/**
 * Lists a page of a stream's scheduled entries, without their fields.
 *
 * Keys: scheduled entries. Arguments: a cursor. Result: the next cursor, and a `ScheduledRow` for each.
 */
export const LIST_SCHEDULED: Script = new Script(`${READ_ONLY}${BASICS}${TIMING_ROW}
local cursor, rows = ARGV[1], {}
repeat
  local reply = redis.call('HSCAN', KEYS[1], cursor, 'COUNT', 10)
  cursor = reply[1]
  spend()
  for id, packed in pairs(by_name(reply[2])) do
    if not string.find(id, ':', 1, true) then rows[#rows + 1] = row_of(id, packed) end
  end
until cursor == '0' or budget <= 0
return { cursor, rows }
`);

/**
 * Reads one scheduled entry.
 *
 * Keys: scheduled entries. Arguments: its id, or a repeat's name. Result: a `ScheduledRow`, or nil.
 */
export const READ_SCHEDULED: Script = new Script(`${READ_ONLY}${BASICS}${TIMING_ROW}${FIND_TIMED}
local packed = not string.find(ARGV[1], ':', 1, true) and redis.call('HGET', KEYS[1], ARGV[1])
if packed then return row_of(ARGV[1], packed, true) end
local name = '${repeatField('')}' .. ARGV[1]
local id = find_named(KEYS[1], name) or find_named(KEYS[1], next(typed_fields(KEYS[1], name)) or name)
packed = id and redis.call('HGET', KEYS[1], id)
return packed and row_of(id, packed, true)
`);

/** `timing` is a `StoredTiming`, as JSON. */
export type ScheduledRow = [id: string, timing: string, fields: Fields];

/** What `STORE_TIMED` keeps. A plain schedule has none of it. */
export interface StoredTiming {
  readonly name?: string;
  readonly due?: number;
  readonly recurrence?: string;
  readonly after?: number;
  /** How often it has been run out of turn. */
  readonly extraRuns?: number;
}

/**
 * Adds a repeat's message out of turn, and moves no tick.
 *
 * Arguments: its id, its `extraRuns` when that was agreed to, then for a `@Repeat` the tick's fields.
 * Result: the message's id, or 'gone', 'repeated' or 'busy'.
 */
export const RUN_REPEAT: GroupScript = legacyScript(
  [BASICS, ADD_ENTRY, HAS_UNFINISHED],
  `
  local packed = redis.call('HGET', scheduled, args[1])
  if not packed then return 'gone' end
  local fields, ttl, timing = cmsgpack.unpack(packed)
  if (timing.extraRuns or 0) ~= tonumber(args[2]) then return 'repeated' end
  if args[3] and has_unfinished(stream, group, suspended, redriven) then return 'busy' end
  timing.extraRuns = args[2] + 1
  packed = cmsgpack.pack(fields, ttl, timing)
  local id = add_entry(stream, args[3] and { unpack(args, 3) } or fields, ttl and now() + ttl)
  redis.call('HSET', scheduled, args[1], packed)
  return id
`,
);
