#!lua flags=allow-oom
-- `take` for a group with queues. Every ready message joins its queue first, so a retry keeps its
-- priority and waits for its key's limits as any message does. Under a rate limit, each message
-- comes with its permit.
--
-- Arguments: the `TakeArguments`, the caller's `QueueRules` as JSON, when it booted, 1 if lower
-- priorities should wait until all that is ready has been queued, its `BatchSlots` as JSON or '',
-- then the unused `Permits`.
-- Result: a `TakeReply`.
local budget = require('lib.budget')
local call = require('store.call')
local consumers = require('wire.consumers')
local dispatch = require('store.dispatch')
local for_type = require('store.for_type')
local groups = require('lib.groups')
local halt = require('store.halt')
local permits = require('store.permits')
local position = require('store.position')
local queued = require('states.queued')
local refs = require('store.refs')
local round_robin = require('store.round_robin')
local take = require('store.take')
local keys = declare_keys('stream', 'timers')

local INTAKE_BUDGET, DISPATCH_BUDGET = 500, 600

local room, free, turn, types_json, ordered_by, open_for = unpack(call.args, 1, 6)
local own_rules, booted_at, may_wait, batch_json = unpack(call.args, 7, 10)
local types = types_json ~= '' and cjson.decode(types_json) or nil
local group = position.find_group()
if not group then error({ err = 'NOGROUP The group is gone.' }) end

local queued_count, held, known = 0, {}, nil
for _, stream in ipairs(refs.streams()) do
  local found = groups.consumers_of(stream.key, call.group)
  if stream.key == keys.stream then known = found end
  for _, consumer in ipairs(found) do
    if consumer.name == consumers.QUEUED then
      queued_count = queued_count + consumer.pending
    elseif consumer.pending > 0 and not consumers.is_reserved(consumer.name) then
      held[consumer.name] = (held[consumer.name] or 0) + consumer.pending
    end
  end
end

local rules = require('store.rules').agree(own_rules, booted_at, known)
local limit, group_slots = rules.rateLimit, rules.globalConcurrency and require('store.group_slots')
local batch_slots = batch_json ~= '' and cjson.decode(batch_json)
if limit then permits.take_back(limit, 11) end
queued.note_in_use(rules.globalConcurrency or rules.keyConcurrency)
local has_suspended = redis.call('EXISTS', keys.timers)
local is_paused, open_breaker = halt(tonumber(open_for))
if is_paused then return call.reply({ {}, has_suspended, 'paused', false }) end

local hold_back, last_read = open_breaker and 'tripped' or false, group['last-delivered-id']
local is_complete, is_exact = queued.prepare(rules, queued_count)
if not is_complete then
  return call.reply({ {}, has_suspended, hold_back, 0, last_read, false, { 0, 1 } })
end

local free_slots = group_slots and group_slots.room(rules.globalConcurrency, held, batch_slots)
  or math.huge
local count = math.max(math.min(tonumber(open_breaker and free or room), free_slots), 0)
if limit then count = permits.available(limit, count) end

-- Each of the two returns the messages, the ms until others become ready, the ms until a queue may
-- be served, and whether ready messages have yet to be queued. The second also names its trial.

local function take_from_queues()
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
  local queue_wait = has_for_type and #messages == count and 0 or round_robin.wait()
  return messages, due_in, queue_wait, is_behind
end

local function take_while_tripped()
  local messages, next_in, trial = require('store.take_tripped')(open_breaker, {
    room = count,
    turn = tonumber(turn),
    rules = rules,
    next_new = function()
      local entries, state = unpack(require('store.read_any')(1, consumers.QUEUED, ordered_by))
      queued.enter_read(entries, rules)
      local found = dispatch({ rules = rules, types = types, count = 1, is_exact = is_exact })[1]
      return found, state ~= 'caught-up' and #entries == 0
    end,
  })
  -- What is left waits for a slot or a permit, as a queue does.
  return messages, next_in > 0 and next_in, next_in, false, trial
end

local messages, due_in, queue_wait, is_behind, trial = (
  open_breaker and take_while_tripped or take_from_queues
)()
-- If the group has no free slot, whoever frees one takes next.
if #messages >= free_slots then queue_wait = nil end
local granted, permit_wait = false, 0
if limit then
  granted, permit_wait = permits.grant(limit, #messages)
end
local is_empty = queued.is_empty()
if is_empty then queued.forget_state() end
local needs_new = is_empty or not (rules.by or rules.hasPriorities) and not queued.has_new()
local next_in = math.min(due_in or math.huge, math.max(queue_wait or math.huge, permit_wait))
return call.reply({
  take.entries_of(messages),
  has_suspended,
  hold_back,
  next_in < math.huge and next_in,
  last_read,
  trial or false,
  {
    needs_new and 1 or 0,
    is_behind and 1 or 0,
    granted,
    batch_slots and (group_slots and group_slots.grant(batch_slots, #messages) or -1),
  },
})
