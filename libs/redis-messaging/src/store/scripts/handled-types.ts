import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { CONSUMER_NAMES, RETRYING } from '../lua/consumer-names.js';
import { PENDING } from '../lua/pending.js';

/** A type is left to the processes that handle it until this long after one was last seen. */
const TYPE_KEPT_MS = 600_000;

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
 * Notes that a process has methods for some types.
 *
 * Arguments: 'booting' or 'running', then the types.
 */
export const ANNOUNCE_TYPES: GroupScript = new GroupScript(
  [BASICS, CONSUMER_NAMES, NOTE_GAP],
  `
  local time = now()
  if args[1] == 'running' then note_gap(args[2], time) end
  for i = 2, #args do redis.call('ZADD', handled_types, time, args[i]) end
  redis.call('ZREMRANGEBYSCORE', handled_types, '-inf', time - ${TYPE_KEPT_MS})
  redis.call('PEXPIRE', handled_types, ${TYPE_KEPT_MS})
`,
);

/**
 * Parks the messages whose type another process handles, at no cost in attempts. The longer that
 * process has been away, the longer they wait before anyone looks at them again.
 *
 * Arguments: one of the caller's own types, then a ref, its delivery count and its type, for each message. Result: for each, 1 unless no process handles it.
 */
export const PASS_ON: GroupScript = new GroupScript(
  [BASICS, CONSUMER_NAMES, NOTE_GAP, PENDING, CLAIM],
  `
  local time, absences, passed = now(), {}, {}
  note_gap(args[1], time)
  local is_unsure = tonumber(redis.call('ZSCORE', handled_types, '') or 0) > time
  for i = 2, #args, 3 do
    local ref, count, name = unpack(args, i, i + 2)
    absences[name] = absences[name] or is_unsure and 10000 or time - (redis.call('ZSCORE', handled_types, name) or 0)
    local is_handled = absences[name] < ${TYPE_KEPT_MS}
    if is_handled and is_mine(ref, count) and claim(ref, '${RETRYING}', 'JUSTID') then
      redis.call('ZADD', retries, time + skew + 50 + math.floor(absences[name] / 20), ref)
    end
    passed[#passed + 1] = is_handled and 1 or 0
  end
  return passed
`,
);
