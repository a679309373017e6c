import { BASICS } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import {
  CONSUMER_NAMES,
  QUEUED,
  RELEASED,
  RETRYING,
  WAITING,
} from '../../store/lua/consumer-names.js';
import { HISTORY } from '../../store/lua/history.js';
import { POSITION } from '../../store/lua/position.js';
import { SPARED } from '../../store/lua/spared.js';
import { WALK } from '../../store/lua/walk.js';

/**
 * Measures one group. Redis's own lag can be missing, or wrong after a trim, so a short backlog
 * is counted. A long one is taken from Redis where it has a figure.
 *
 * Arguments: the lease for other programs' consumers.
 * Result: a `GroupStatsReply`, or nil where there is no such group.
 */
export const GROUP_STATS: GroupScript = legacyScript(
  [BASICS, CONSUMER_NAMES, WALK, POSITION, HISTORY, SPARED],
  `
  local found, again = find_group(stream, group), find_group(redriven, group)
  if not found then return false end

  local length, position = redis.call('XLEN', stream), found['last-delivered-id']
  local unread = length
  if list then
    unread = length - found.pending
  elseif #redis.call('XRANGE', stream, '-', position, 'COUNT', 1) > 0 then
    unread = 0
    if walk(stream, '(' .. position, '+', function() unread = unread + 1 end) then
      unread = found.lag and math.min(found.lag, length)
    end
  end

  local queued = again and redis.call('XLEN', redriven) - again.pending or 0
  local pending, retrying, oldest_age, consumers = 0, 0, 0, {}
  local function age_of(id) return math.max(now() - string.match(id, '^%d+'), 0) end
  local following = redis.call('XRANGE', stream, '(' .. position, '+', 'COUNT', 1)[1]
  local lag_age, longest_idle, by_consumer = following and age_of(following[1]) or 0, 0, {}
  for _, key in ipairs({ stream, again and redriven }) do
    for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', key, group)) do
      local consumer = by_name(flat)
      local is_in_line = consumer.name == '${WAITING}' or consumer.name == '${QUEUED}'
      local is_queued = is_in_line or consumer.name == '${RELEASED}'
      if is_queued then queued = queued + consumer.pending else pending = pending + consumer.pending end
      -- What waits in line is lag, and may be behind a limit or a suspended message.
      local oldest = redis.call('XPENDING', key, group, '-', '+', 1, consumer.name)[1]
      if oldest and not is_in_line then oldest_age = math.max(oldest_age, age_of(oldest[1])) end
      if oldest and consumer.name == '${QUEUED}' then lag_age = math.max(lag_age, oldest[3], oldest[4] == 1 and age_of(oldest[1]) or 0) end
      if oldest and not is_reserved(consumer.name) and not lease_of(consumer.name) then longest_idle = math.max(longest_idle, oldest[3]) end
      local listed = by_consumer[consumer.name]
      if listed then listed[2] = listed[2] + consumer.pending end
      if consumer.name == '${RETRYING}' then retrying = retrying + consumer.pending end
      if key == stream and not is_reserved(consumer.name) then
        local is_live = consumer.idle <= lease_of(consumer.name, tonumber(args[1]))
        consumers[#consumers + 1] = { consumer.name, consumer.pending, consumer.idle, is_live and 1 or 0, is_live and redis.call('HGET', activity, consumer.name), version_of_consumer(consumer.name) }
        by_consumer[consumer.name] = consumers[#consumers]
      end
    end
  end

  local errors, held_keys = {}, 0
  for _, ref in ipairs(retrying > 0 and redis.call('ZRANGE', retries, -10, -1) or {}) do
    local record = history_of(ref)
    if not record.isPostponed then errors[#errors + 1] = record.error end
  end
  -- Either sample may be crowded: one with letters that hold no key, the other with keys that are merely busy.
  local kept = redis.call('EXISTS', dlq_keeps, heads) == 2 and redis.call('HRANDFIELD', dlq_keeps, 200, 'WITHVALUES') or {}
  local holders = {}
  for i = 2, #kept, 2 do holders[kept[i]] = true end
  for _, id in ipairs(#kept == 400 and redis.call('HRANDFIELD', heads, 200) or {}) do holders[id] = true end
  for id in pairs(holders) do
    if string.find(redis.call('HGET', moved, id) or '', '^d') then held_keys = held_keys + 1 end
  end
  -- A read passes over these: they were skipped or cancelled, or are counted already.
  queued = queued - redis.call('ZLEXCOUNT', spared, '(' .. spared_member(position), '+')

  local asleep = redis.call('HLEN', suspended)
  local due = math.min(redis.call('ZCOUNT', wakes, '-inf', '(' .. now() + skew) + redis.call('LLEN', signalled), asleep)
  local listed, added = list and redis.call('LLEN', list) or 0, by_name(redis.call('XINFO', 'STREAM', stream))['entries-added']
  local trimmed = tonumber(redis.call('HGET', lost_counts, group) or 0)
  if may_have_lost(stream, found, list) then trimmed = trimmed + select(2, removed_before(stream, found)) end
  return { unread, queued + due, listed, pending, retrying, asleep - due, oldest_age, redis.call('EXISTS', paused), position, added, consumers, trimmed,
    { lag_age, longest_idle, held_keys, errors } }
`,
  'reads',
);

export type GroupStatsReply = [
  /** Entries after the position, unless there are many and Redis has no count of them. */
  unread: number | null,
  /** Other messages that have yet to start: redriven, woken, released, or waiting for their key. */
  queued: number,
  /** The jobs that are still in a queue's list. */
  listed: number,
  pending: number,
  retrying: number,
  suspended: number,
  oldestPendingAge: number,
  isPaused: 0 | 1,
  position: string,
  added: number,
  consumers: [
    name: string,
    pending: number,
    idle: number,
    isLive: 0 | 1,
    activity: string | null,
    version: number,
  ][],
  lost: number,
  /** See `Symptoms`. */
  symptoms: [lagAge: number, longestIdle: number, heldKeys: number, errors: string[]],
];
