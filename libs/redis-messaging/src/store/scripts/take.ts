import type { Script } from '../../redis/script.js';
import type { Fields } from '../../wire/fields.js';
import { groupScript, RELEASED, RETRYING, WAITING } from '../group-script.js';

/**
 * Takes the work that a blocking read can't see: released entries first, in stream order, then
 * redriven ones, then due retries and entries whose key has come free.
 * Released entries are never read ahead, or they would hop from one busy process to the next.
 * A paused group gets nothing.
 *
 * Arguments: free slots, room in all. Result: a `TakeReply`.
 */
export const TAKE: Script = groupScript(`
  if redis.call('EXISTS', paused) == 1 then return { {}, 'paused', false } end
  local free, room = tonumber(args[1]), tonumber(args[2])
  local taken = {}
  local function keep(ref, count, entry)
    spend(entry and entry[2])
    if not entry then return end
    local steps = steps_of(ref)
    budget = budget - #steps / 8192
    taken[#taken + 1] = { ref, count, redis.call('HGET', history, ref), steps, entry[2] }
  end

  for _, source in ipairs(sources()) do
    local key, mark = unpack(source)
    while key == stream or redis.call('EXISTS', key) == 1 do
      local row = redis.call('XPENDING', key, group, '-', '+', 1, '${RELEASED}')[1]
      if not row then break end
      if #taken >= free or budget <= 0 then return { taken, 'released', 0 } end
      keep(mark .. row[1], row[4] + 1, claim(mark .. row[1], me))
    end
  end

  while #taken < room and budget > 0 and redis.call('EXISTS', redriven) == 1 do
    local entry = read_new(redriven, 1)[1]
    if not entry then break end
    keep('r' .. entry[1], 1, entry)
  end

  local time = now()
  while #taken < room and budget > 0 do
    local ref, due = unpack(redis.call('ZRANGE', retries, 0, 0, 'WITHSCORES'))
    if not ref then return { taken, false, false } end
    if tonumber(due) >= time then return { taken, false, due - time + 1 } end
    local row = pending_row(ref)
    if row and (row[2] == '${RETRYING}' or row[2] == '${WAITING}' and redis.call('HEXISTS', heads, ref) == 1) then
      keep(ref, row[4] + 1, claim(ref, me))
    else
      spend()
      if not row then forget({ ref }) end
    end
    redis.call('ZREM', retries, ref)
  end
  return { taken, false, 0 }
`);

export type TakenEntry = [
  ref: Buffer,
  count: number,
  history: Buffer | null,
  steps: Buffer,
  fields: Fields,
];
/** `holdBack` says why no new entries may be read: the group is `paused`, or `released` ones remain. */
export type TakeReply = [taken: TakenEntry[], holdBack: Buffer | null, nextDueIn: number | null];
