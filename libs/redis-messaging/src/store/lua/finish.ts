import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';
import { STEPS } from './history.js';
import { TURNS } from './lines.js';
import { PENDING } from './pending.js';

/** Lua that acknowledges entries, and removes all that was kept about them. */
export const FINISH: Fragment = {
  uses: [BASICS, PENDING, STEPS, TURNS],
  lua: `
-- Where a finished entry was first in line for its key, the next falls due, as a retry would.
-- A message that has only moved keeps its key.
local function pass_keys_on(ids)
  local links = {}
  for i, id in ipairs(ids) do links[i] = 'next:' .. id end
  local keys, places = redis.call('HMGET', heads, unpack(ids)), redis.call('HMGET', moved, unpack(ids))
  local followers, due = redis.call('HMGET', chains, unpack(links)), string.format('%d', now() - 1)
  local old_heads, old_links, new_heads, due_times = {}, {}, {}, {}
  for i, id in ipairs(ids) do
    local key, follower = not places[i] and keys[i], followers[i]
    if key then old_heads[#old_heads + 1], old_links[#old_links + 1] = id, follower and links[i] or 'tail:' .. key end
    if key and follower then
      new_heads[#new_heads + 1], new_heads[#new_heads + 2] = follower, key
      due_times[#due_times + 1], due_times[#due_times + 2] = due, follower
    end
  end
  if #old_heads == 0 then return end
  redis.call('HDEL', heads, unpack(old_heads))
  redis.call('HDEL', chains, unpack(old_links))
  if #new_heads == 0 then return end
  redis.call('HSET', heads, unpack(new_heads))
  redis.call('ZADD', retries, unpack(due_times))
  has_freed = 1
end

-- Its letter has gone. After a redrive the message has a new place, and keeps the key.
local function free_held_key(id, letter)
  redis.call('HDEL', dlq_keeps, letter)
  if redis.call('HLEN', dlq_keeps) == redis.call('HEXISTS', dlq_keeps, 'passed') then redis.call('DEL', dlq_keeps) end
  if redis.call('HGET', moved, id) ~= 'd' .. letter then return end
  redis.call('HDEL', moved, id)
  pass_keys_on({ id })
end
local function forget(refs)
  if redis.call('EXISTS', history) == 1 then
    local steps, counts = {}, {}
    for i, ref in ipairs(refs) do steps[i], counts[i] = 'steps:' .. ref, 'steps:' .. ref .. ':count' end
    for i, count in ipairs(redis.call('HMGET', history, unpack(counts))) do
      if count then drop_step_fields(refs[i], tonumber(count)) end
    end
    redis.call('HDEL', history, unpack(refs))
    redis.call('HDEL', history, unpack(steps))
  end
  if redis.call('EXISTS', retries) == 1 then redis.call('ZREM', retries, unpack(refs)) end
  if redis.call('EXISTS', heads) == 1 then pass_keys_on(refs) end
  for _, ref in ipairs(refs) do
    free_slot(ref)
    if not has_slots then break end
  end
end

local function forget_move(ref)
  local id = redis.call('HGET', moved, ref)
  if not id then return end
  redis.call('HDEL', moved, ref)
  if redis.call('HGET', moved, id) ~= ref then return end
  redis.call('HDEL', moved, id)
  if redis.call('HEXISTS', heads, id) == 1 and not pending_row(id) then pass_keys_on({ id }) end
end
-- Finishes the redriven entries among the refs, and returns the others.
local function finish_redriven(refs)
  local ids, copies = {}, {}
  for _, ref in ipairs(refs) do
    local key, id = locate(ref)
    table.insert(key == stream and ids or copies, id)
  end
  redis.call('XACK', redriven, group, unpack(copies))
  redis.call('XDEL', redriven, unpack(copies))
  if redis.call('XLEN', redriven) == 0 then redis.call('DEL', redriven) end
  for _, id in ipairs(copies) do forget_move('r' .. id) end
  return ids
end

-- An entry of a private stream is deleted too. Ids have no 'r', so one search finds any redriven ref.
local function finish(refs)
  local ids = string.find(table.concat(refs), 'r', 1, true) and finish_redriven(refs) or refs
  if #ids > 0 then redis.call('XACK', stream, group, unpack(ids)) end
  if #ids > 0 and list then redis.call('XDEL', stream, unpack(ids)) end
  forget(refs)
end
`,
};
