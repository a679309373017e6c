-- The children that one step of a parent has in this stream. Their ids and outcomes are collected
-- in a hash. The parent may be on another Cluster node, so notifications to the parent, and cancels
-- from the parent, go through the group's cross-slot events.
local call = require('store.call')
local failures = require('wire.failures')
local flat = require('lib.flat')
local keys = declare_keys('set_prefix', 'cross_slot_events')

local child_sets = {}

-- How long a set is kept after it has ended, so that a late run of its parent doesn't submit the
-- children again.
child_sets.LIFE_MS = 86400000

function child_sets.key_of(token)
  return keys.set_prefix .. token
end

-- Makes the set unless it exists, and returns its key. `parent` is a `ParentAddress` as JSON.
function child_sets.open(token, size, parent)
  local key = child_sets.key_of(token)
  if redis.call('EXISTS', key) == 0 then
    redis.call('HSET', key, 'total', size, 'parent', parent, 'ended', 0)
  end
  return key
end

function child_sets.parent_of(token)
  local parent, former =
    unpack(redis.call('HMGET', child_sets.key_of(token), 'parent', 'deliveredTo'))
  return parent or former
end

-- Deletes the outcomes once the parent has them, and leaves a marker. The marker has no `total` or
-- `parent`, so it is treated as a deleted set, except that its children can't be submitted again.
function child_sets.close(token)
  local key = child_sets.key_of(token)
  local parent, submitted = unpack(redis.call('HMGET', key, 'parent', 'submitted'))
  if not parent then return end
  redis.call('UNLINK', key)
  if not submitted then return end
  redis.call('HSET', key, 'submitted', submitted, 'deliveredTo', parent)
  redis.call('PEXPIRE', key, child_sets.LIFE_MS)
end

-- Also true once the set is gone.
function child_sets.is_complete(token)
  local total, ended = unpack(redis.call('HMGET', child_sets.key_of(token), 'total', 'ended'))
  return total == ended
end

function child_sets.notify_if_complete(token)
  if not child_sets.is_complete(token) then return end
  redis.call('PEXPIRE', child_sets.key_of(token), child_sets.LIFE_MS, 'XX')
  redis.call('HINCRBY', keys.cross_slot_events, 'ended:' .. token, 1)
  call.note_events()
end

-- Stores children's outcomes. Each item has a set's `token`, an `index` and an `outcome`.
function child_sets.record(outcomes)
  local by_token = {}
  for _, each in ipairs(outcomes) do
    by_token[each.token] = by_token[each.token] or {}
    flat.append(by_token[each.token], string.format('outcome:%d', each.index), each.outcome)
  end
  for token, values in pairs(by_token) do
    local key = child_sets.key_of(token)
    local total = tonumber(redis.call('HGET', key, 'total') or '')
    local added = total and redis.call('HSET', key, unpack(values)) or 0
    if added > 0 and redis.call('HINCRBY', key, 'ended', added) == total then
      child_sets.notify_if_complete(token)
    end
  end
end

-- The outcome of a child that a cancel has kept from being submitted.
function child_sets.never_submitted(token, index)
  local outcome = '{"reason":"cancelled","error":' .. failures.CANCELLED .. '}'
  return { token = token, index = index, outcome = outcome }
end

-- The set waits for this child again.
function child_sets.forget_outcome(token, index)
  local key = child_sets.key_of(token)
  redis.call('HINCRBY', key, 'ended', 0 - redis.call('HDEL', key, 'outcome:' .. index))
end

-- Asks for a parent's children to be cancelled. `sets` are the `open_sets` of its `undo_state`.
function child_sets.cancel(parent_id, sets)
  for _, set in ipairs(sets) do
    redis.call('HSET', keys.cross_slot_events, 'cancel:' .. set.token, parent_id .. ' ' .. set.line)
    call.note_events()
  end
end

return child_sets
