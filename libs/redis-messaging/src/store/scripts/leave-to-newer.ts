import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { RETRYING } from '../lua/consumer-names.js';
import { PENDING } from '../lua/pending.js';
import { ALERT } from '../lua/suspension.js';

/** If no newer consumer has taken a message by then, it falls due as any retry does, and is left again. */
const LEFT_FOR_MS = 60_000;

/**
 * Parks messages that began under a higher version than this consumer's, at no cost in attempts.
 * `for_newer` has them by version, and only a consumer that has that version takes from it.
 *
 * Arguments, for each message: ref, delivery count, version.
 */
export const LEAVE_TO_NEWER: GroupScript = new GroupScript(
  [BASICS, PENDING, CLAIM, ALERT],
  `
  for i = 1, #args, 3 do
    local ref, count, version = unpack(args, i, i + 2)
    if is_mine(ref, count) and claim(ref, '${RETRYING}', 'JUSTID') then
      redis.call('ZADD', retries, now() + skew + ${LEFT_FOR_MS}, ref)
      redis.call('ZADD', for_newer, version, ref)
    end
  end
  redis.call('PEXPIRE', for_newer, ${2 * LEFT_FOR_MS})
  alert(woken)
`,
);
