import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';
import { CLAIM } from './claim.js';
import { CONSUMER_NAMES, RELEASED, RETRYING, WAITING } from './consumer-names.js';
import { FINISH } from './finish.js';
import { STEPS } from './history.js';
import { PENDING, READ_NEW } from './pending.js';
import { SPARED } from './spared.js';
import { SUSPENSION } from './suspension.js';
import { WALK } from './walk.js';

/** Lua that claims the work which a read of new entries can't see. See `TAKE` for its order. */
export const TAKE_WAITING: Fragment = {
  uses: [BASICS, CONSUMER_NAMES, WALK, PENDING, READ_NEW, STEPS, FINISH, CLAIM, SPARED, SUSPENSION],
  lua: `
-- A \`TakenEntry\`.
local has_history
local function taken_entry(ref, count, fields)
  if has_history == nil then has_history = redis.call('EXISTS', history) == 1 end
  if not has_history then return { ref, count, false, '', fields } end
  local steps = steps_of(ref)
  budget = budget - #steps / 8192
  return { ref, count, redis.call('HGET', history, ref), steps, fields }
end
-- Gives each to \`taker\`, and calls on_taken(ref, count, fields), for as long as has_room(is_released).
-- Returns what is left, which is 'released', 'due' or nil, and the ms until more is due.
local function take_waiting(taker, first_turn, has_room, on_taken)
  local function keep(ref, count, entry)
    spend(entry and entry[2])
    if not entry then return end
    -- Version 1 kept no account of what it redrove.
    if locate(ref) == redriven and redis.call('HSETNX', moved, ref, (recorded(entry[2], 'id'))) == 1 then
      redis.call('HSETNX', moved, id_of(ref), ref)
    end
    on_taken(ref, count, entry[2])
  end

  for _, source in ipairs(sources()) do
    local key, mark = unpack(source)
    while key == stream or redis.call('EXISTS', key) == 1 do
      local row = redis.call('XPENDING', key, group, '-', '+', 1, '${RELEASED}')[1]
      if not row then break end
      if not has_room(true) or budget <= 0 then return 'released', 0 end
      if key == stream and is_skipped(row[1]) then
        spend()
        forget_spared(row[1])
        finish({ row[1] })
      else
        keep(mark .. row[1], row[4] + 1, claim(mark .. row[1], taker))
      end
    end
  end

  local time, next_due_in = now() + skew, false
  local version = version_of_consumer(me)
  local left = version > 1 and redis.call('ZRANGE', for_newer, 0, version, 'BYSCORE', 'LIMIT', 0, 500) or {}
  for _, ref in ipairs(left) do
    redis.call('ZADD', retries, 'XX', time - 1, ref)
    redis.call('ZREM', for_newer, ref)
  end
  local function first_due(key)
    local member, due = unpack(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES'))
    if not member or due == 'inf' then return nil end
    if tonumber(due) < time then return member end
    next_due_in = math.min(next_due_in or math.huge, due - time + 1)
  end
  local function take_redriven()
    local entry = redis.call('EXISTS', redriven) == 1 and read_new(redriven, 1, taker)[1]
    if entry then keep('r' .. entry[1], 1, entry) end
    return entry
  end
  local function take_due()
    local ref = first_due(retries)
    if not ref then return false end
    local row = pending_row(ref)
    if row and (row[2] == '${RETRYING}' or row[2] == '${WAITING}' and redis.call('HEXISTS', heads, ref) == 1) then
      keep(ref, row[4] + 1, claim(ref, taker))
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
  for _ = 1, first_turn % 3 do table.insert(turns, (table.remove(turns, 1))) end
  while #turns > 0 and has_room(false) and budget > 0 do
    local turn = table.remove(turns, 1)
    if turn() then turns[#turns + 1] = turn end
  end
  if #turns > 0 then return 'due', 0 end
  return nil, next_due_in
end
`,
};
