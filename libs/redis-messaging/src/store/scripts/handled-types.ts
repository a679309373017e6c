import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { RETRYING } from '../lua/consumer-names.js';
import { PENDING } from '../lua/pending.js';

/** A type is left to the processes that handle it until this long after one was last seen. */
const TYPE_KEPT_MS = 600_000;

/**
 * Notes that a process has methods for some types.
 *
 * Arguments: the types.
 */
export const ANNOUNCE_TYPES: GroupScript = new GroupScript(
  [BASICS],
  `
  local time = now()
  for _, name in ipairs(args) do redis.call('ZADD', handled_types, time, name) end
  redis.call('ZREMRANGEBYSCORE', handled_types, '-inf', time - ${TYPE_KEPT_MS})
  redis.call('PEXPIRE', handled_types, ${TYPE_KEPT_MS})
`,
);

/**
 * Parks the messages whose type another process handles, at no cost in attempts. The longer that
 * process has been away, the longer they wait before anyone looks at them again.
 *
 * Arguments: a ref, its delivery count and its type, for each message. Result: for each, 1 unless no process handles it.
 */
export const PASS_ON: GroupScript = new GroupScript(
  [BASICS, PENDING, CLAIM],
  `
  local time, absences, passed = now(), {}, {}
  for i = 1, #args, 3 do
    local ref, count, name = unpack(args, i, i + 2)
    absences[name] = absences[name] or time - (redis.call('ZSCORE', handled_types, name) or 0)
    local is_handled = absences[name] < ${TYPE_KEPT_MS}
    if is_handled and is_mine(ref, count) and claim(ref, '${RETRYING}', 'JUSTID') then
      redis.call('ZADD', retries, time + skew + 50 + math.floor(absences[name] / 20), ref)
    end
    passed[#passed + 1] = is_handled and 1 or 0
  end
  return passed
`,
);
