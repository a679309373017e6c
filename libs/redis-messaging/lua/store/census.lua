-- Counts a group's messages by state, without reading them.
local call = require('store.call')
local find = require('store.find')
local groups = require('lib.groups')
local ids = require('lib.ids')
local moved = require('store.moved')
local ordered_keys = require('store.ordered_keys')
local pending = require('store.pending')
local refs = require('store.refs')
local keys = declare_keys(
  'stream',
  'redriven',
  'suspended',
  'timers',
  'waiters',
  'notifications',
  'kept_letters'
)

local census = {}

local SAMPLE = 200

-- The consumers of the source and redriven streams, as XINFO describes them, so a process may be
-- listed twice. Each also has the `state` of its entries, and `is_in_source` for the source stream.
function census.holders()
  local holders = {}
  for _, stream in ipairs(refs.streams()) do
    local is_source = stream.key == keys.stream
    local has_group = is_source or groups.find(stream.key, call.group)
    for _, holder in ipairs(has_group and groups.consumers_of(stream.key, call.group) or {}) do
      holder.state, holder.stream = find.state_under(holder.name), stream
      holder.is_in_source = is_source
      holders[#holders + 1] = holder
    end
  end
  return holders
end

-- The row of a holder's oldest entry, with the time that it was `added_at`, or nil.
function census.oldest_of(holder)
  if holder.pending == 0 then return nil end
  local row = redis.call('XPENDING', holder.stream.key, call.group, '-', '+', 1, holder.name)[1]
  local oldest = pending.name_row(row, holder.stream.mark)
  oldest.added_at = ids.time_of(oldest.ref)
  return oldest
end

-- How many messages are resumed or undoing.
function census.resumed()
  local group = groups.find(keys.redriven, call.group)
  return group and redis.call('XLEN', keys.redriven) - group.pending or 0
end

-- How many messages are suspended, and about how many of those are due.
function census.suspended()
  local total = redis.call('HLEN', keys.suspended)
  local due = redis.call('ZCOUNT', keys.timers, '-inf', '(' .. call.time())
  -- One signal may wake any number of messages. Signals beyond the sample count as one message
  -- each.
  local signals = redis.call('LRANGE', keys.notifications, 0, SAMPLE - 1)
  due = due + redis.call('LLEN', keys.notifications) - #signals
  for _, signal in ipairs(signals) do
    due = due + redis.call('ZLEXCOUNT', keys.waiters, '[' .. signal, '(' .. signal .. ':')
  end
  return total, math.min(due, total)
end

-- How many ordered keys are blocked by a dead letter. It samples kept letters and key heads, so in
-- a large group the result is a lower bound. Both are sampled because kept letters may be mostly
-- letters that block no key, and heads may be mostly keys that are only busy.
function census.keys_blocked_by_letters()
  if not ordered_keys.are_in_use() then return 0 end
  local kept = redis.call('HRANDFIELD', keys.kept_letters, SAMPLE, 'WITHVALUES')
  local candidates, count = {}, 0
  for i = 2, #kept, 2 do
    candidates[kept[i]] = true
  end
  for _, id in ipairs(#kept == 2 * SAMPLE and ordered_keys.sample_heads(SAMPLE) or {}) do
    candidates[id] = true
  end
  for id in pairs(candidates) do
    if moved.letter_at(moved.place_of(id)) then count = count + 1 end
  end
  return count
end

-- Also true if the group is missing.
function census.has_unfinished()
  return groups.has_unfinished(keys.stream, call.group, keys.suspended, keys.redriven)
end

return census
