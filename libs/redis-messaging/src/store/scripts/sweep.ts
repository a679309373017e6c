import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { CONSUMER_NAMES, QUEUED, RETRYING, WAITING } from '../lua/consumer-names.js';
import { FINISH } from '../lua/finish.js';
import { GIVE_UP } from '../lua/give-up.js';
import { HISTORY } from '../lua/history.js';
import { DROP_LINES } from '../lua/lines.js';
import { FIRST_UNFINISHED, PENDING } from '../lua/pending.js';
import { RECORD_LOSS } from '../lua/position.js';
import { SPARED } from '../lua/spared.js';

/** From this many crashes on, a message is marked before it runs. Most deaths are innocent. */
export const CRASHES_BEFORE_MARKING = 2;

const CRASHED = JSON.stringify({
  name: 'Crashed',
  message:
    'Twice in a row, the process died or was blocked for longer than its lease while this message ran with nothing else running. If the handler blocks the event loop, move that work to a worker thread or raise "lease". Otherwise look for what ends the process, which is often memory.',
});

/**
 * Shows that this consumer is alive, releases entries whose lease has run out, and removes the
 * names of consumers that are gone. It goes consumer by consumer, to skip the waiting retries.
 *
 * A sweep that comes late means that Redis may have been away, when nobody could renew. Leases
 * are then stretched by that time, which is the `grace` in the result.
 *
 * A consumer that has only just started can't know of such a time, so it gives up no message.
 *
 * Arguments: lease, when this sweep was expected (0 for the first), grace, 1 in this consumer's
 * first lease, and the last sweep's `retryCursor` and `position`, 1 where this consumer has lines,
 * and its `Activity` as JSON ('' for none).
 * Result: a `SweepResult`.
 */
export const SWEEP: GroupScript = new GroupScript(
  [
    BASICS,
    CONSUMER_NAMES,
    PENDING,
    HISTORY,
    FINISH,
    GIVE_UP,
    CLAIM,
    RECORD_LOSS,
    FIRST_UNFINISHED,
    DROP_LINES,
    SPARED,
  ],
  `
  local lease, expected, grace = tonumber(args[1]), tonumber(args[2]), tonumber(args[3])
  local time, shortest_lease, recovered, silence = now(), lease, {}, {}
  if expected > 0 and time - expected > lease / 4 then
    grace = math.max(grace, math.floor(time - expected + lease / 2))
  end

  -- An empty read of new entries doesn't count as a sign of life, but one of old entries does.
  redis.call('XREADGROUP', 'GROUP', group, me, 'COUNT', 1, 'STREAMS', stream, '18446744073709551615-0')

  if args[8] == '' then
    redis.call('HDEL', activity, me)
  else
    redis.call('HSET', activity, me, args[8])
    redis.call('PEXPIRE', activity, lease)
  end

  -- An entry under a live name was stranded by a lost reply, which is no crash.
  local function recover(ref, has_died, version)
    spend()
    local record = history_of(ref)
    local crashes = record.crashes or 0
    if has_died and record.alone and record.diedAlone then
      if args[4] == '1' then return false end
      give_up(ref, { reason = 'crashed', failure = [[${CRASHED}]], attempts = (record.failures or 0) + crashes + 1 })
      return true
    end
    -- Such a consumer stores its version before any step, so this message must not pass for one of version 1.
    if version > 1 and not next(record) and locate(ref) == stream and steps_of(ref) == '' then
      add_step(ref, '{"tried":' .. version .. '}\\n')
    end
    if has_died and (crashes < ${CRASHES_BEFORE_MARKING} or record.started or record.alone) then
      record.crashes, record.diedAlone = crashes + 1, record.alone
      save_history(ref, record)
    end
    release(ref)
    return true
  end

  -- A retry whose due time was deleted or evicted would wait for ever. Each sweep looks at a page
  -- of them, and goes straight on while it finds such retries or there are too few due times.
  local retry_cursor, has_more = '', false
  local function mend_retries(key, mark, count)
    local from = key == stream and args[5] ~= '' and '(' .. args[5] or '-'
    local rows, mended = redis.call('XPENDING', key, group, from, '+', key == stream and 200 or 1000, '${RETRYING}'), 0
    for _, row in ipairs(rows) do mended = mended + redis.call('ZADD', retries, 'NX', time, mark .. row[1]) end
    if key == stream and #rows == 200 then
      retry_cursor, has_more = rows[#rows][1], mended > 0 or count > redis.call('ZCARD', retries)
    end
  end

  local pending, are_lines_unused = 0, args[7] == '0' and redis.call('EXISTS', lines_in_use) == 0
  if are_lines_unused then drop_lines() end
  for _, source in ipairs(sources()) do
    local key, mark = unpack(source)
    for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', key, group)) do
      -- The redriven stream goes with its last entry.
      if redis.call('EXISTS', key) == 0 then break end
      local consumer = by_name(flat)
      local name, its_lease = consumer.name, lease_of(consumer.name, lease)
      if key == stream then silence[name] = consumer.idle end
      pending = pending + consumer.pending
      shortest_lease = math.min(shortest_lease, its_lease)

      if consumer.pending == 0 then
        if is_reserved(name) or consumer.idle > its_lease + grace then
          redis.call('XGROUP', 'DELCONSUMER', key, group, name)
          if key == stream then redis.call('HDEL', activity, name) end
        end
      elseif name == '${RETRYING}' then
        mend_retries(key, mark, consumer.pending)
      elseif name == '${WAITING}' and redis.call('EXISTS', heads) + redis.call('EXISTS', chains) < 2 or name == '${QUEUED}' and are_lines_unused then
        -- The chains are gone, or no consumer has lines any more, so nothing would ever start these.
        for _, row in ipairs(redis.call('XPENDING', key, group, '-', '+', 500, name)) do
          spend()
          release(mark .. row[1])
        end
      elseif not is_reserved(name) and budget > 0 then
        local has_died = (silence[name] or math.huge) > its_lease / 2
        local count = 0
        for _, row in ipairs(redis.call('XPENDING', key, group, 'IDLE', its_lease + grace, '-', '+', 500, name)) do
          if budget <= 0 then break end
          if recover(mark .. row[1], has_died, version_of_consumer(name)) then count = count + 1 end
        end
        if count > 0 then recovered[#recovered + 1] = { name, count } end
      end
    end
  end

  -- Only pending and moved messages have records, so any others are from a deleted stream or group.
  if pending == 0 and redis.call('EXISTS', moved) == 0 then redis.call('UNLINK', history, retries, heads, chains) end
  -- A head that another program acknowledged would hold up its key for ever.
  for _, id in ipairs(redis.call('HRANDFIELD', heads, 20)) do
    local row = pending_row(id)
    if not row then forget({ id }) end
    if row and row[2] == '${WAITING}' then redis.call('ZADD', retries, 'NX', time, id) end
  end
  local found = check_position()
  if found.lag ~= 0 and not list then recount(stream, find_group(stream, group)) end
  local position = found['last-delivered-id']
  if position ~= args[6] and not list then persist_count(stream, find_group(stream, group)) end
  local unfinished = first_unfinished()
  has_more = forget_skipped_before(string.match(unfinished, '%d.*')) or has_more
  local needs_repair = redis.call('EXISTS', open_jobs, notices, moved, suspended, generations, slots)
  return { time, grace, shortest_lease, recovered, (has_more or budget <= 0) and 1 or 0, unfinished, needs_repair, retry_cursor, position }
`,
);

export type SweepResult = [
  time: number,
  grace: number,
  shortestLease: number,
  recovered: [consumer: string, count: number][],
  hasMore: 0 | 1,
  firstUnfinished: string | null,
  /** Over 0 where the group has anything that `REPAIR` looks after. */
  needsRepair: number,
  /** Where it stopped among the waiting retries. */
  retryCursor: string,
  position: string,
];
