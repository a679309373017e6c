import { BASICS } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { CONSUMER_NAMES, LIVE_CONSUMER } from '../../store/lua/consumer-names.js';
import { DROP_LINES } from '../../store/lua/lines.js';
import { PENDING } from '../../store/lua/pending.js';
import { SPARED } from '../../store/lua/spared.js';

/**
 * Destroys a group and all that is kept for it. Its dead letters stay, and so does a queue's list.
 * So do the last id that it read and the entries that it has skipped, for `CREATE_GROUP` to go on from.
 * It does nothing where a consumer has joined, or a message has arrived, since the count.
 *
 * Arguments: the lease for other programs' consumers, then the last ids of the stream and of the
 * redriven one at the count, or none to drop whatever there is. Result: 1 where it was removed.
 */
export const REMOVE_GROUP: GroupScript = legacyScript(
  [BASICS, CONSUMER_NAMES, LIVE_CONSUMER, PENDING, SPARED, DROP_LINES],
  `
  local found = find_group(stream, group)
  if not found or has_live_consumer(group, tonumber(args[1])) then return 0 end
  for i, source in ipairs(sources()) do
    local counted = args[i + 1]
    if counted and counted ~= by_name(redis.call('XINFO', 'STREAM', source[1]))['last-generated-id'] then
      return 0
    end
  end

  if list then redis.call('UNLINK', stream) else redis.call('XGROUP', 'DESTROY', stream, group) end
  local first = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  local function has_history_up_to(id) return first and not is_before(id, first[1]) end
  for name, position in pairs(by_name(redis.call('HRANDFIELD', removed_groups, 20, 'WITHVALUES'))) do
    if not has_history_up_to(position) then redis.call('HDEL', removed_groups, name) end
  end
  -- A group that is in a replay has read further than its position.
  local position, replayed = found['last-delivered-id'], redis.call('HGET', generations, 'replayed')
  if replayed and is_before(position, replayed) then position = replayed end
  forget_spared_up_to(position)
  expire_spared()
  if has_history_up_to(position) or first and redis.call('EXISTS', spared, open_jobs) > 0 then
    redis.call('HSET', removed_groups, group, position)
  end

  redis.call('UNLINK', redriven, retries, history, heads, chains, paused, bulk_reads)
  redis.call('UNLINK', moved, suspended, wakes, waiters, signalled, handled_types, unknown_types, activity)
  drop_lines()
  -- The other fields keep a group that is made again from using the key of a step that was undone.
  redis.call('HDEL', generations, 'replayed')
  redis.call('HDEL', lost_counts, group)
  return 1
`,
);
