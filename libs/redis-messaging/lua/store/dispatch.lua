-- Hands queued messages to the calling consumer: the highest priority first, and within a priority
-- one message from each queue in turn. A message holds its key's slot for as long as a consumer
-- holds the message, so whatever ends a lease frees the slot.
local budget = require('lib.budget')
local call = require('store.call')
local claims = require('store.claims')
local consumers = require('wire.consumers')
local journals = require('store.journals')
local key_limits = require('store.key_limits')
local moved = require('store.moved')
local pending = require('store.pending')
local queue_members = require('wire.queue_members')
local queued = require('states.queued')
local round_robin = require('store.round_robin')
local running = require('states.running')
local slots = require('store.slots')
local transition = require('store.transition')

-- A lower priority gets a start once it has been passed over this many times: one start in 20.
local MAX_PASSES = 19
-- A message that needs no run doesn't use up the lower priority's start, unless this many such
-- messages come in a row.
local MAX_UNRUN = 1000

local options, rules
-- The messages that have been chosen. The first `delivered_count` of them have been delivered.
local chosen, chosen_count, delivered_count = {}, 0, 0
local stale = {}

local function deliver()
  local page = { unpack(chosen, delivered_count + 1, chosen_count) }
  claims.deliver(page, call.consumer)
  journals.attach(page)
  delivered_count = chosen_count
end

local function needs_run(message)
  deliver()
  return message.entry and require('store.needs_run')(message, options.types)
end

-- A member is stale if its message was acknowledged by another program, or by a run whose lease had
-- lapsed.
local function is_stale(message)
  local row = pending.row(message.ref)
  return not row or row.consumer ~= consumers.QUEUED or row.count ~= message.count
end

-- If the key is at a limit, this ends its queue's turn and returns true.
local function hold_back(ring, queue, key)
  if key_limits.lacks_slot(rules, key) then
    slots.wait(key, queue)
    round_robin.drop(ring)
    return true
  end
  local wait = key_limits.wait(rules, key)
  if wait > 0 then round_robin.postpone(ring, wait) end
  return wait > 0
end

-- Gives a ring's next queue its turn. Returns the chosen message, if any.
local function serve(ring, queue)
  local key = (rules.keyConcurrency or rules.keyRateLimit) and queue_members.key_of(queue)
  if key and hold_back(ring, queue, key) then return nil end
  local message, has_next = queued.shift(queue)
  if has_next then
    round_robin.rotate(ring)
  else
    round_robin.drop(ring)
  end
  if not message then return nil end
  if not options.is_exact and is_stale(message) then
    stale[#stale + 1] = message
    return nil
  end
  chosen_count = chosen_count + 1
  chosen[chosen_count] = message
  -- If the index may be stale, deliver at once. A duplicate member of this message can only be
  -- recognised as stale after the delivery.
  local is_page_full = chosen_count - delivered_count >= budget.page_size(options.count)
  if is_page_full or not options.is_exact then deliver() end
  if key then key_limits.count(rules, key, message, needs_run) end
  return message
end

-- The highest priority that has a queue ready, unless a lower one has been passed over too often.
-- Returns its ring, that queue, and whether it goes ahead of a higher priority.
local function choose(rings)
  local highest, its_queue
  for i = 1, #rings do
    local ring = rings[i]
    local queue = round_robin.peek(ring)
    if queue and ring.passes >= MAX_PASSES then return ring, queue, highest ~= nil end
    if queue and not highest then
      highest, its_queue = ring, queue
    end
  end
  return highest, its_queue, false
end

local function count_start(rings, served)
  local is_outranked = false
  for i = 1, #rings do
    local ring = rings[i]
    if ring == served then
      ring.passes, is_outranked = 0, true
    elseif round_robin.peek(ring) then
      ring.passes, is_outranked = ring.passes + (is_outranked and 1 or 0), true
    end
  end
end

local function serve_all(rings)
  while chosen_count < options.count and budget.is_left() do
    local ring, queue, goes_ahead = choose(rings)
    if not ring then return end
    local message = serve(ring, queue)
    if not message then
      budget.spend()
    elseif goes_ahead and ring.passes < MAX_PASSES + MAX_UNRUN and not needs_run(message) then
      ring.passes = ring.passes + 1
    elseif rules.hasPriorities then
      count_start(rings, ring)
    end
  end
end

-- Moves up to `given.count` messages to the state `running`, and returns them. `given` also has:
--
-- - `rules`: the group's.
-- - `types`: those of `store.needs_run`.
-- - `is_exact`: the queues are known to have no stale member.
-- - `high_only`: the lower priorities must wait.
return function(given)
  options, rules = given, given.rules
  if options.count <= 0 then return {} end
  local passes, rings, ready = queued.passes(), {}, {}
  for priority = 1, 3 do
    local ring = round_robin.open(priority, options.count)
    rings[priority], ring.passes = ring, tonumber(passes[priority] or 0)
    local may_start = priority == 1 or not options.high_only
    if may_start and round_robin.peek(ring) then ready[#ready + 1] = ring end
  end
  serve_all(ready)
  deliver()

  for _, ring in ipairs(ready) do
    round_robin.save(ring)
  end
  if chosen_count > 0 and rules.hasPriorities then
    queued.store_passes(rings[1].passes, rings[2].passes, rings[3].passes)
  end
  queued.leave(stale)
  return transition(moved.is_empty() and chosen or moved.identify(chosen), running)
end
