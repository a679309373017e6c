import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../../store/group-script.js';
import { CONSUMER_NAMES, LIVE_CONSUMER } from '../../store/lua/consumer-names.js';
import { DROP_LINES } from '../../store/lua/lines.js';
import { PENDING } from '../../store/lua/pending.js';
import { SPARED } from '../../store/lua/spared.js';

/**
 * Destroys a group and all that is kept for it. Its dead letters stay, and so does a queue's list.
 * So does the last id that it read, for as long as the stream has entries up to there. See `CREATE_GROUP`.
 * It does nothing where a consumer has joined, or a message has arrived, since the count.
 *
 * Arguments: the lease for other programs' consumers, then the last ids of the stream and of the
 * redriven one at the count, or none to drop whatever there is. Result: 1 where it was removed.
 */
export const REMOVE_GROUP: GroupScript = new GroupScript(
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
  -- The list of skipped entries goes too, so the group must never come back before the last of them.
  local position, skipped = found['last-delivered-id'], last_spared()
  if skipped and is_before(position, skipped) then position = skipped end
  if has_history_up_to(position) then redis.call('HSET', removed_groups, group, position) end

  redis.call('UNLINK', redriven, retries, history, heads, chains, paused, spared, bulk_reads)
  redis.call('UNLINK', moved, suspended, wakes, waiters, signalled, handled_types, unknown_types, activity)
  drop_lines()
  -- The other fields keep a group that is made again from using the key of a step that was undone.
  redis.call('HDEL', generations, 'replayed')
  redis.call('HDEL', lost_counts, group)
  return 1
`,
);
