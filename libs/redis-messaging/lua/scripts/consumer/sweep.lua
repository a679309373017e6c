#!lua flags=allow-oom
-- Shows that this consumer is alive, releases entries whose lease has run out, and removes the
-- names of consumers that are gone. It goes consumer by consumer, so it need not read the waiting
-- retries.
--
-- If a sweep comes late, Redis may have been away, and nobody could renew meanwhile. Leases are
-- then stretched by that time, which is the `grace`. A consumer that has only just started can't
-- know of such a time, so it gives up no message.
--
-- Arguments: a `SweepRequest` as JSON. Result: a `SweepReply`.
local budget = require('lib.budget')
local call = require('store.call')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local groups = require('lib.groups')
local ids = require('lib.ids')
local losses = require('lib.losses')
local lost = require('store.lost')
local moved = require('store.moved')
local ordered_keys = require('store.ordered_keys')
local position = require('store.position')
local queued = require('states.queued')
local rebuild = require('store.rebuild')
local refs = require('store.refs')
local skipped = require('store.skipped')
local keys = declare_keys(
  'stream',
  'list',
  'activity',
  'attempts',
  'retries',
  'slots',
  'open_jobs',
  'cross_slot_events',
  'moved',
  'suspended',
  'generations'
)

local PAGE = 500

local request, time = cjson.decode(call.args[1]), clock.now()
local lease, grace = request.lease, request.grace
if request.expectedAt > 0 and time - request.expectedAt > lease / 4 then
  grace = math.max(grace, math.floor(time - request.expectedAt + lease / 2))
end

-- An empty read of new entries doesn't count as a sign of life, but one of old entries does.
redis.call(
  'XREADGROUP',
  'GROUP',
  call.group,
  call.consumer,
  'COUNT',
  1,
  'STREAMS',
  keys.stream,
  ids.LAST
)
if request.activity then
  redis.call('HSET', keys.activity, call.consumer, request.activity)
  redis.call('PEXPIRE', keys.activity, lease)
else
  redis.call('HDEL', keys.activity, call.consumer)
end

local are_queues_unused = not request.hasQueues and not queued.are_in_use()
if are_queues_unused then queued.drop_all() end

local silence, recovered, shortest_lease, pending_count = {}, {}, lease, 0
local retry_count, retry_cursor, has_more = 0, '', false

-- The messages that a consumer has held for `min_idle` ms.
local function messages_of(stream, name, min_idle)
  local rows =
    redis.call('XPENDING', stream.key, call.group, 'IDLE', min_idle, '-', '+', PAGE, name)
  return #rows > 0 and require('store.find').in_rows(rows, stream.mark) or rows
end

-- Whether nothing would ever start a reserved consumer's messages.
local function is_stranded(name)
  return name == consumers.BLOCKED and not ordered_keys.are_whole()
    or name == consumers.QUEUED and are_queues_unused
end

-- This sweep may have moved messages to a consumer since it listed them. They would go with its
-- name.
local function is_still_empty(stream, name)
  return #redis.call('XPENDING', stream.key, call.group, '-', '+', 1, name) == 0
end

local function sweep(stream, consumer)
  local name, its_lease = consumer.name, consumers.lease_of(consumer.name, lease)
  local is_source = stream.key == keys.stream
  if is_source then silence[name] = consumer.idle end
  if consumers.format_of(name) == 2 then require('store.salts').note_older_worker() end
  shortest_lease = math.min(shortest_lease, its_lease)

  if consumer.pending == 0 then
    local is_unused = consumers.is_reserved(name) or consumer.idle > its_lease + grace
    if is_unused and is_still_empty(stream, name) then
      redis.call('XGROUP', 'DELCONSUMER', stream.key, call.group, name)
      if is_source then redis.call('HDEL', keys.activity, name) end
    end
  elseif name == consumers.DELAYED then
    retry_count = retry_count + consumer.pending
    local cursor, is_behind =
      rebuild.due_times(stream, is_source and request.retryCursor, consumer.pending)
    if is_source then
      retry_cursor, has_more = cursor, has_more or is_behind
    end
  elseif is_stranded(name) then
    require('store.transition')(messages_of(stream, name, 0), require('states.released'))
    has_more = has_more or consumer.pending > PAGE
  elseif not consumers.is_reserved(name) and budget.is_left() then
    local lapsed = messages_of(stream, name, its_lease + grace)
    local has_died = (silence[name] or math.huge) > its_lease / 2
    local count = #lapsed > 0
        and require('store.recovery').recover(lapsed, has_died, not request.isNew)
      or 0
    if count > 0 then recovered[#recovered + 1] = { name, count } end
  end
end

-- `total` is the number of the stream's pending entries.
local function sweep_stream(stream, total)
  local ownerless = total
  -- The redriven stream goes with its last entry.
  local function exists()
    return redis.call('EXISTS', stream.key) == 1
  end
  for _, consumer in ipairs(groups.consumers_of(stream.key, call.group)) do
    ownerless = ownerless - consumer.pending
    if exists() then sweep(stream, consumer) end
  end
  if ownerless > 0 and exists() then
    local count = require('store.recovery').release_ownerless(stream, PAGE)
    has_more = has_more or count == PAGE
    call.note_ready()
  end
  pending_count = pending_count + total
end

local group = lost.check()
for _, stream in ipairs(refs.streams()) do
  local own = stream.key == keys.stream and group or groups.find(stream.key, call.group)
  if own then sweep_stream(stream, own.pending) end
end

if rebuild.deleted_retries(retry_count) then
  has_more = true
elseif pending_count == 0 and moved.is_empty() then
  -- Only pending and moved messages have records, so any others are from a deleted stream or group.
  redis.call('UNLINK', keys.attempts, keys.retries)
  ordered_keys.drop_all()
end
rebuild.heads()

local last_read = group['last-delivered-id']
if group.lag ~= 0 and not keys.list then losses.recount(keys.stream, position.find_group()) end
if last_read ~= request.position and not keys.list then
  losses.persist_count(keys.stream, position.find_group())
end
local unfinished = position.first_unfinished()
has_more = skipped.forget_before(string.match(unfinished, '%d.*'))
  or has_more
  or not budget.is_left()
local needs_repair = redis.call(
  'EXISTS',
  keys.open_jobs,
  keys.cross_slot_events,
  keys.moved,
  keys.suspended,
  keys.generations,
  keys.slots
)
return call.reply({
  time,
  grace,
  shortest_lease,
  recovered,
  has_more and 1 or 0,
  unfinished,
  needs_repair,
  retry_cursor,
  last_read,
  pending_count + needs_repair == 0 and 1 or 0,
})
