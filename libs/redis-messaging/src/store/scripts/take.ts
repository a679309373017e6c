import { BASICS } from '../../redis/script.js';
import type { Fields } from '../../wire/fields.js';
import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { RELEASED, RETRYING, WAITING } from '../lua/consumer-names.js';
import { FINISH } from '../lua/finish.js';
import { STEPS } from '../lua/history.js';
import { PENDING, READ_NEW } from '../lua/pending.js';
import { SUSPENSION } from '../lua/suspension.js';
import { WALK } from '../lua/walk.js';

/**
 * Takes the work that a read of new entries can't see. Released entries come first, in stream order,
 * and are never read ahead, or they would hop from one busy process to the next. Then redriven
 * entries, due ones and suspended messages whose wait is over take turns. Due ones are retries, and
 * entries whose key has come free. A paused group gets nothing.
 *
 * Arguments: free slots, room in all, a number that says who has the first turn. Result: a `TakeResult`.
 */
export const TAKE: GroupScript = new GroupScript(
  [BASICS, WALK, PENDING, READ_NEW, STEPS, FINISH, CLAIM, SUSPENSION],
  `
  local has_suspended = redis.call('EXISTS', wakes)
  if redis.call('EXISTS', paused) == 1 then return { {}, has_suspended, 'paused', false } end
  local free, room, taken = tonumber(args[1]), tonumber(args[2]), {}
  local function keep(ref, count, entry)
    spend(entry and entry[2])
    if not entry then return end
    -- Version 1 kept no account of what it redrove.
    if locate(ref) == redriven and redis.call('HSETNX', moved, ref, (recorded(entry[2], 'id'))) == 1 then
      redis.call('HSETNX', moved, id_of(ref), ref)
    end
    local steps = steps_of(ref)
    budget = budget - #steps / 8192
    taken[#taken + 1] = { ref, count, redis.call('HGET', history, ref), steps, entry[2] }
  end

  for _, source in ipairs(sources()) do
    local key, mark = unpack(source)
    while key == stream or redis.call('EXISTS', key) == 1 do
      local row = redis.call('XPENDING', key, group, '-', '+', 1, '${RELEASED}')[1]
      if not row then break end
      if #taken >= free or budget <= 0 then return { taken, has_suspended, 'released', 0 } end
      keep(mark .. row[1], row[4] + 1, claim(mark .. row[1], me))
    end
  end

  local time, next_due_in = now() + skew, false
  local function first_due(key)
    local member, due = unpack(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES'))
    if not member or due == 'inf' then return nil end
    if tonumber(due) < time then return member end
    next_due_in = math.min(next_due_in or math.huge, due - time + 1)
  end
  local function take_redriven()
    local entry = redis.call('EXISTS', redriven) == 1 and read_new(redriven, 1)[1]
    if entry then keep('r' .. entry[1], 1, entry) end
    return entry
  end
  local function take_due()
    local ref = first_due(retries)
    if not ref then return false end
    local row = pending_row(ref)
    if row and (row[2] == '${RETRYING}' or row[2] == '${WAITING}' and redis.call('HEXISTS', heads, ref) == 1) then
      keep(ref, row[4] + 1, claim(ref, me))
    else
      spend()
      if not row then forget({ ref }) end
    end
    redis.call('ZREM', retries, ref)
    return true
  end
  -- One signal may have any number of waiters, so they are woken one at a time.
  local function wake_signalled()
    local signal = redis.call('LINDEX', signalled, 0)
    if not signal then return false end
    local waiter = redis.call('ZRANGE', waiters, '[' .. signal, '(' .. signal .. ':', 'BYLEX', 'LIMIT', 0, 1)[1]
    spend()
    if not waiter then return redis.call('LPOP', signalled) end
    redis.call('ZADD', wakes, 'XX', 'LT', time - 1, string.sub(waiter, #signal + 1))
    return redis.call('ZREM', waiters, waiter)
  end
  local function take_woken()
    local has_signals, id = wake_signalled(), first_due(wakes)
    if id and resume(id) then take_redriven() end
    return id or has_signals
  end
  local turns = { take_due, take_redriven, take_woken }
  for _ = 1, args[3] % 3 do table.insert(turns, (table.remove(turns, 1))) end
  while #turns > 0 and #taken < room and budget > 0 do
    local turn = table.remove(turns, 1)
    if turn() then turns[#turns + 1] = turn end
  end
  if #turns > 0 then return { taken, has_suspended, false, 0 } end
  return { taken, has_suspended, false, next_due_in, find_group(stream, group)['last-delivered-id'] }
`,
);

export type TakenEntry = [
  ref: string,
  count: number,
  history: string | null,
  steps: string,
  fields: Fields,
];

export type TakeResult = [
  taken: TakenEntry[],
  hasSuspended: 0 | 1,
  /** Why no new entries may be read: the group is paused, or released ones, which are older, remain. */
  holdBack: 'paused' | 'released' | null,
  /** The ms until there is more to take, where that is known. */
  nextDueIn: number | null,
  /** The last id that the group has read, where nothing is left to take. */
  position?: string,
];
