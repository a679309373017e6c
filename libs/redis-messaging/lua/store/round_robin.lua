-- The order in which a group's queues are served. This is part of the state `queued`.
--
-- Each priority has a sorted set of its queues, scored by when they may next be served, in epoch
-- µs. If a queue's key is at its rate limit, the score is in the future. If its key has no free
-- slot, the queue is left out until `store.slots` puts it back.
local clock = require('lib.clock')
local flat = require('lib.flat')
local lists = require('lib.lists')
local queue_members = require('wire.queue_members')
local keys = declare_keys('round_robin_prefix')

local round_robin = {}

local MAX_PAGE = 501
-- Scores can be slightly ahead of the clock, since each queue that a call serves adds one µs. This
-- margin lets such queues count as ready.
local LEAD_MS = 2

local function all_keys()
  local prefix = keys.round_robin_prefix
  return prefix .. '1', prefix .. '2', prefix .. '3'
end

-- Appends ZADD arguments to `values` that move `queues`, from the index `first` on, to the back.
local function append_last(values, queues, first)
  local size, format = #values, string.format
  for i = first, #queues do
    values[size + 1], values[size + 2], size = format('%d', clock.tick()), queues[i], size + 2
  end
  return values
end

-- Adds queues of one priority to the back of its order. Queues that are already there don't move.
function round_robin.add(queues)
  local key = keys.round_robin_prefix .. queue_members.priority_of(queues[1])
  redis.call('ZADD', key, 'NX', unpack(append_last({}, queues, 1)))
end

function round_robin.remove(queue)
  redis.call('ZREM', keys.round_robin_prefix .. queue_members.priority_of(queue), queue)
end

function round_robin.is_empty()
  return redis.call('EXISTS', all_keys()) == 0
end

function round_robin.drop_all()
  redis.call('UNLINK', all_keys())
end

-- The ms until a queue may be served, or nil if there is none.
function round_robin.wait()
  local first = math.huge
  for _, key in ipairs({ all_keys() }) do
    first = math.min(first, redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')[2] or first)
  end
  if first < math.huge then return math.max(math.ceil(first / 1000) - clock.now() - LEAD_MS, 0) end
end

-- A ring is one script call's copy of a priority's order. The first `loaded` of its `queues` came
-- from Redis. After them come queues that were served and still have messages. `at` is the index of
-- the next queue to serve.
local function load(ring, count)
  local ready_by = string.format('%d', math.max((clock.now() + LEAD_MS) * 1000, clock.tick()))
  ring.queues = redis.call('ZRANGE', ring.key, '-inf', ready_by, 'BYSCORE', 'LIMIT', '0', count)
  ring.at, ring.loaded, ring.is_whole = 1, #ring.queues, #ring.queues < count
  ring.size, ring.removed, ring.times = ring.loaded, {}, {}
  return ring
end

-- `count` is how many queues the caller expects to serve.
function round_robin.open(priority, count)
  return load({ key = keys.round_robin_prefix .. priority }, math.min(count + 1, MAX_PAGE))
end

function round_robin.save(ring)
  append_last(ring.times, ring.queues, math.max(ring.at, ring.loaded + 1))
  lists.call('ZADD', ring.key, ring.times)
  lists.call('ZREM', ring.key, ring.removed)
end

-- The ring's next queue, if any is ready. The caller ends its turn with one of the functions below.
function round_robin.peek(ring)
  if ring.at > ring.loaded and not ring.is_whole then
    round_robin.save(ring)
    load(ring, math.min(ring.loaded * 2, MAX_PAGE))
  end
  return ring.queues[ring.at]
end

function round_robin.rotate(ring)
  local queues, size = ring.queues, ring.size + 1
  queues[size], ring.size, ring.at = queues[ring.at], size, ring.at + 1
end

function round_robin.drop(ring)
  ring.removed[#ring.removed + 1], ring.at = ring.queues[ring.at], ring.at + 1
end

function round_robin.postpone(ring, ms)
  local time = string.format('%d', (clock.now() + ms + LEAD_MS) * 1000)
  flat.append(ring.times, time, ring.queues[ring.at])
  ring.at = ring.at + 1
end

return round_robin
