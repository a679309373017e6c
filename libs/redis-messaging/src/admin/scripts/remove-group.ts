import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../../store/group-script.js';
import { CONSUMER_NAMES } from '../../store/lua/consumer-names.js';
import { DROP_LINES } from '../../store/lua/lines.js';
import { PENDING } from '../../store/lua/pending.js';

/**
 * Destroys a group and all that is kept for it. Its dead letters stay, and so does a queue's list.
 * It does nothing where a consumer has joined, or a message has arrived, since the count.
 *
 * Arguments: the lease for other programs' consumers, then the last ids of the stream and of the
 * redriven one at the count, or none to drop whatever there is. Result: 1 where it was removed.
 */
export const REMOVE_GROUP: GroupScript = new GroupScript(
  [BASICS, CONSUMER_NAMES, PENDING, DROP_LINES],
  `
  if not find_group(stream, group) then return 0 end
  for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
    local consumer = by_name(flat)
    local is_live = consumer.idle <= lease_of(consumer.name, tonumber(args[1]))
    if is_live and not is_reserved(consumer.name) then return 0 end
  end
  for i, source in ipairs(sources()) do
    local counted = args[i + 1]
    if counted and counted ~= by_name(redis.call('XINFO', 'STREAM', source[1]))['last-generated-id'] then
      return 0
    end
  end

  if list then redis.call('UNLINK', stream) else redis.call('XGROUP', 'DESTROY', stream, group) end
  redis.call('UNLINK', redriven, retries, history, heads, chains, paused, spared)
  redis.call('UNLINK', moved, suspended, wakes, waiters, signalled, handled_types, activity)
  drop_lines()
  -- The other fields keep a group that is made again from using the key of a step that was undone.
  redis.call('HDEL', generations, 'replayed')
  redis.call('HDEL', lost_counts, group)
  return 1
`,
);
