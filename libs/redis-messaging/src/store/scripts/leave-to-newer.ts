import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { CONSUMER_NAMES, RETRYING } from '../lua/consumer-names.js';
import { PENDING } from '../lua/pending.js';
import { ALERT } from '../lua/suspension.js';

export const WITH_NEWER_PROCESS_MS = 100;
const WITH_NO_NEWER_PROCESS_MS = 5000;

/**
 * Parks messages that began under a higher version than this consumer's, at no cost in attempts.
 *
 * Arguments, for each message: ref, delivery count, version. Result: the ms until the first is due.
 */
export const LEAVE_TO_NEWER: GroupScript = new GroupScript(
  [BASICS, CONSUMER_NAMES, PENDING, CLAIM, ALERT],
  `
  local newest, first_due = 1, ${WITH_NO_NEWER_PROCESS_MS}
  for _, flat in ipairs(find_group(stream, group) and redis.call('XINFO', 'CONSUMERS', stream, group) or {}) do
    local consumer = by_name(flat)
    if consumer.idle <= lease_of(consumer.name, 0) then newest = math.max(newest, version_of_consumer(consumer.name)) end
  end
  for i = 1, #args, 3 do
    local ref, count, version = unpack(args, i, i + 2)
    local delay = tonumber(version) <= newest and ${WITH_NEWER_PROCESS_MS} or ${WITH_NO_NEWER_PROCESS_MS}
    if is_mine(ref, count) and claim(ref, '${RETRYING}', 'JUSTID') then
      redis.call('ZADD', retries, now() + skew + delay, ref)
      first_due = math.min(first_due, delay)
    end
  end
  -- Otherwise this consumer alone would know when they are due, and would always take them first.
  if first_due == ${WITH_NEWER_PROCESS_MS} then alert(woken) end
  return first_due
`,
);
