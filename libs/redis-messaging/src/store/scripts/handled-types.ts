import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { CONSUMER_NAMES, RETRYING } from '../lua/consumer-names.js';
import { PENDING } from '../lua/pending.js';

/** A type is left to the processes that handle it until this long after one was last seen. */
const TYPE_KEPT_MS = 600_000;
/** A group forgets that it has waited for its unknown types, once none has come for this long. */
const UNKNOWN_TYPES_LIFE_MS = 30 * 86_400_000;

/** The types that a handler's contract lists. */
export interface AnnouncedTypes {
  readonly handled: readonly string[];
  /** Those that it has no method for, and passes over. */
  readonly ignored: readonly string[];
}

/** `'waits-first'` is for the message that began the wait for an unknown type. */
export type Passing = 'waits' | 'waits-first' | 'unwanted';

/**
 * Lua for a running process that finds no recent trace of its own types. Redis has then lost them or
 * been away, so the other processes get half a lease to name theirs. The member '' holds that deadline.
 */
const NOTE_GAP = `
local function note_gap(own_type, time)
  local lease = lease_of(me)
  if time - (redis.call('ZSCORE', handled_types, own_type) or 0) <= lease then return end
  redis.call('ZADD', handled_types, time + math.floor(lease / 2), '', time, own_type)
  redis.call('PEXPIRE', handled_types, ${TYPE_KEPT_MS})
end
`;

/**
 * Notes that a process has methods for some types. Older processes also keep leaving to it the types
 * that it knows and ignores.
 *
 * Arguments: 'booting' or 'running', then its `AnnouncedTypes` as JSON.
 */
export const ANNOUNCE_TYPES: GroupScript = new GroupScript(
  [BASICS, CONSUMER_NAMES, NOTE_GAP],
  `
  local time, types = now(), cjson.decode(args[2])
  if args[1] == 'running' then note_gap(types.handled[1], time) end
  for _, name in ipairs(types.handled) do redis.call('ZADD', handled_types, time, name) end
  if redis.call('EXISTS', unknown_types) == 1 then
    for _, name in ipairs(types.ignored) do redis.call('ZADD', unknown_types, 'XX', time + skew, redis.sha1hex(name)) end
  end
  redis.call('ZREMRANGEBYSCORE', handled_types, '-inf', time - ${TYPE_KEPT_MS})
  redis.call('PEXPIRE', handled_types, ${TYPE_KEPT_MS})
`,
);

/**
 * Parks the messages whose type another process handles, at no cost in attempts. The longer that
 * process has been away, the longer they wait before anyone looks at them again.
 *
 * A type that the caller's contract lacks is waited for as long, from its first message on.
 * `unknown_types` goes by a hash of the name, which any sender can make long.
 *
 * Arguments: one of the caller's own types, then for each message a ref, its delivery count, its type,
 * and 1 if that is unknown. Result: a `Passing` for each.
 */
export const PASS_ON: GroupScript = new GroupScript(
  [BASICS, CONSUMER_NAMES, NOTE_GAP, PENDING, CLAIM],
  `
  local time, absences, passed = now(), {}, {}
  note_gap(args[1], time)
  local is_unsure = tonumber(redis.call('ZSCORE', handled_types, '') or 0) > time
  -- Returns how long the type has been waited for, and whether that wait begins now.
  local function absence_of(name, is_unknown)
    local absence = is_unsure and 10000 or time - (redis.call('ZSCORE', handled_types, name) or 0)
    if not is_unknown then return absence, false end
    local is_first = redis.call('ZADD', unknown_types, 'NX', time + skew, redis.sha1hex(name)) == 1
    redis.call('PEXPIRE', unknown_types, '${UNKNOWN_TYPES_LIFE_MS}')
    if absence < ${TYPE_KEPT_MS} then return absence, is_first and is_unsure end
    return math.max(time + skew - redis.call('ZSCORE', unknown_types, redis.sha1hex(name)), 10000), is_first
  end
  for i = 2, #args, 4 do
    local ref, count, name, is_unknown = unpack(args, i, i + 3)
    local is_first = false
    if not absences[name] then absences[name], is_first = absence_of(name, is_unknown == '1') end
    local waits = absences[name] < ${TYPE_KEPT_MS}
    if waits and is_mine(ref, count) and claim(ref, '${RETRYING}', 'JUSTID') then
      redis.call('ZADD', retries, time + skew + 50 + math.floor(absences[name] / 20), ref)
    end
    passed[#passed + 1] = is_first and 'waits-first' or waits and 'waits' or 'unwanted'
  end
  return passed
`,
);
