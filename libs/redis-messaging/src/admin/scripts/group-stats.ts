import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import { LEASE_OF, RETRYING } from '../../store/group-script.js';
import { POSITION } from '../../store/lua/position.js';
import { WALK } from '../../store/lua/walk.js';

/**
 * Measures one group. Redis's own lag can be missing, or wrong after a trim, so a short backlog
 * is counted. A long one is taken from Redis where it has a figure.
 *
 * Keys: those of `groupKeys`. Arguments: group, the lease for other programs' consumers.
 * Result: a `GroupStatsReply`, or nil where there is no such group.
 */
export const GROUP_STATS: Script = new Script(`${READ_ONLY}${BASICS}${LEASE_OF}${WALK}${POSITION}
local stream, redriven, paused, lost_counts, list = KEYS[1], KEYS[2], KEYS[9], KEYS[10], KEYS[12]
local name, lease = ARGV[1], tonumber(ARGV[2])
local group, again = find_group(stream, name), find_group(redriven, name)
if not group then return false end

local length, position = redis.call('XLEN', stream), group['last-delivered-id']
local unread, uncounted = length, false
if list then
  unread = length - group.pending
elseif #redis.call('XRANGE', stream, '-', position, 'COUNT', 1) > 0 then
  unread = 0
  uncounted = walk(stream, '(' .. position, '+', function() unread = unread + 1 end)
  if uncounted and group.lag then unread, uncounted = math.min(group.lag, length), false end
end
if again then unread = unread + redis.call('XLEN', redriven) - again.pending end

local pending, retrying, oldest_age, consumers = 0, 0, 0, {}
for _, key in ipairs({ stream, again and redriven }) do
  local oldest = redis.call('XPENDING', key, name, '-', '+', 1)[1]
  if oldest then oldest_age = math.max(oldest_age, now() - string.match(oldest[1], '^%d+')) end
  for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', key, name)) do
    local consumer = by_name(flat)
    pending = pending + consumer.pending
    if consumer.name == '${RETRYING}' then retrying = retrying + consumer.pending end
    if key == stream and not is_reserved(consumer.name) then
      local is_live = consumer.idle <= lease_of(consumer.name, lease)
      consumers[#consumers + 1] = { consumer.name, consumer.pending, consumer.idle, is_live and 1 or 0 }
    end
  end
end

local listed, added = list and redis.call('LLEN', list) or 0, by_name(redis.call('XINFO', 'STREAM', stream))['entries-added']
local lost = tonumber(redis.call('HGET', lost_counts, name) or 0)
if may_have_lost(stream, group, list) then lost = lost + select(2, removed_before(stream, group)) end
return { unread, uncounted, listed, pending, retrying, oldest_age, redis.call('EXISTS', paused), position, added, consumers, lost }
`);

export type GroupStatsReply = [
  unread: number,
  /** Where the entries start that are not in `unread` yet. */
  uncounted: Buffer | null,
  /** The jobs that are still in a queue's list. */
  listed: number,
  pending: number,
  retrying: number,
  oldestPendingAge: number,
  isPaused: 0 | 1,
  position: Buffer,
  added: number,
  consumers: [name: Buffer, pending: number, idle: number, isLive: 0 | 1][],
  lost: number,
];
