import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { QUEUED, RELEASED, RETRYING, WAITING } from '../lua/consumer-names.js';
import { PENDING } from '../lua/pending.js';

/**
 * Releases whatever this consumer still holds, then removes its name.
 *
 * Result: 1 where there is more to release.
 */
export const LEAVE: GroupScript = new GroupScript(
  [BASICS, PENDING, CLAIM],
  `
  for _, source in ipairs(sources()) do
    local key, mark = unpack(source)
    if find_group(key, group) then
      local rows = redis.call('XPENDING', key, group, '-', '+', 500, me)
      for _, row in ipairs(rows) do release(mark .. row[1]) end
      if #rows > 0 then return 1 end

      for _, name in ipairs({ me, '${RETRYING}', '${RELEASED}', '${WAITING}', '${QUEUED}' }) do
        if #redis.call('XPENDING', key, group, '-', '+', 1, name) == 0 then
          redis.call('XGROUP', 'DELCONSUMER', key, group, name)
        end
      end
    end
  end
  redis.call('HDEL', activity, me)
  return 0
`,
);
