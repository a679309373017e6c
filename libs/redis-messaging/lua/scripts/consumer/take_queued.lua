#!lua flags=allow-oom
-- `take` for a group with queues. Every ready message joins its queue first, so a retry keeps its
-- priority and waits for its key's limits as any message does. Under a rate limit, each message
-- comes with its permit.
--
-- Arguments: how many at most, a number that says which kind of ready message goes first, the
-- `HandledTypes` as JSON or '', the caller's `QueueRules` as JSON, when it booted, 1 if lower
-- priorities should wait until all that is ready has been queued, then the unused `Permits`.
-- Result: a `TakeReply`.
local budget = require('lib.budget')
local call = require('store.call')
local consumers = require('wire.consumers')
local dispatch = require('store.dispatch')
local for_type = require('store.for_type')
local groups = require('lib.groups')
local permits = require('store.permits')
local position = require('store.position')
local queued = require('states.queued')
local refs = require('store.refs')
local round_robin = require('store.round_robin')
local take = require('store.take')
local keys = declare_keys('stream', 'timers', 'paused')

local INTAKE_BUDGET, DISPATCH_BUDGET = 500, 600

local room, turn, types_json, own_rules, booted_at, may_wait = unpack(call.args, 1, 6)
local types = types_json ~= '' and cjson.decode(types_json) or nil
local group = position.find_group()
if not group then error({ err = 'NOGROUP The group is gone.' }) end

-- The group's own slots are not stored. They are the messages that processes hold.
local queued_count, running_count, known = 0, 0, nil
for _, stream in ipairs(refs.streams()) do
  local found = groups.consumers_of(stream.key, call.group)
  if stream.key == keys.stream then known = found end
  for _, consumer in ipairs(found) do
    if consumer.name == consumers.QUEUED then
      queued_count = queued_count + consumer.pending
    elseif not consumers.is_reserved(consumer.name) then
      running_count = running_count + consumer.pending
    end
  end
end

local rules = require('store.rules').agree(own_rules, booted_at, known)
local limit = rules.rateLimit
if limit then permits.take_back(limit, 7) end
queued.note_in_use(rules.globalConcurrency or rules.keyConcurrency)
local has_suspended = redis.call('EXISTS', keys.timers)
if redis.call('EXISTS', keys.paused) == 1 then
  return call.reply({ {}, has_suspended, 'paused', false })
end

local last_read = group['last-delivered-id']
local is_complete, is_exact = queued.prepare(rules, queued_count)
if not is_complete then return call.reply({ {}, has_suspended, false, 0, last_read, { 0, 1 } }) end

local free_slots = (rules.globalConcurrency or math.huge) - running_count
local count = math.max(math.min(tonumber(room), free_slots), 0)
if limit then count = permits.available(limit, count) end

-- Any process may take a queued message, so those of certain types join only as they can start.
local has_for_type = types and for_type.count() > 0
budget.reset(INTAKE_BUDGET)
local _, is_behind, due_in = take.ready({
  to = queued,
  consumer = consumers.QUEUED,
  free = INTAKE_BUDGET,
  room = INTAKE_BUDGET,
  turn = tonumber(turn),
  types = has_for_type and types,
  type_room = count,
})

budget.reset(DISPATCH_BUDGET)
local messages = dispatch({
  rules = rules,
  types = types,
  count = count,
  is_exact = is_exact,
  high_only = is_behind and may_wait == '1' and rules.hasPriorities,
})

local queue_wait = has_for_type and #messages == count and 0 or round_robin.wait() or math.huge
-- If the group has no free slot, whoever frees one takes next.
if #messages >= free_slots then queue_wait = math.huge end
local granted, permit_wait = nil, 0
if limit then
  granted, permit_wait = permits.grant(limit, #messages)
end
local is_empty = queued.is_empty()
if is_empty then queued.forget_state() end
local needs_new = is_empty or not (rules.by or rules.hasPriorities) and not queued.has_new()
local next_in = math.min(due_in or math.huge, math.max(queue_wait, permit_wait))
return call.reply({
  take.entries_of(messages),
  has_suspended,
  false,
  next_in < math.huge and next_in,
  last_read,
  { needs_new and 1 or 0, is_behind and 1 or 0, granted },
})
