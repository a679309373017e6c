#!lua flags=no-writes
-- Measures one group.
--
-- Arguments: the lease for other programs' consumers.
-- Result: a `GroupStatsReply`, or nil if there is no such group.
local attempts = require('store.attempts')
local backlog = require('store.backlog')
local blocked = require('states.blocked')
local breaker = require('store.breaker')
local call = require('store.call')
local census = require('store.census')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local delayed = require('states.delayed')
local flat = require('lib.flat')
local ids = require('lib.ids')
local job_record = require('wire.job_record')
local letters = require('wire.letters')
local losses = require('lib.losses')
local pending_rows = require('store.pending')
local position = require('store.position')
local queued = require('states.queued')
local running = require('states.running')
local skipped = require('store.skipped')
local walk = require('lib.walk')
local keys = declare_keys('stream', 'list', 'activity', 'lost_counts', 'paused')

local SAMPLED_FIELDS = 100

local group = position.find_group()
if not group then return call.reply() end
local last_read, fallback_lease = group['last-delivered-id'], tonumber(call.args[1])
-- This copies two entries, which may be large, so it is read once.
local info = flat.by_name(redis.call('XINFO', 'STREAM', keys.stream))

local function age_of(time)
  return math.max(clock.now() - time, 0)
end

-- Returns the number of unread entries, and the id of the first. Redis's own lag can be missing, or
-- wrong after a trim, so a short backlog is counted entry by entry. For a long backlog the number
-- is Redis's lag, or false if Redis has no figure.
local function count_unread()
  local oldest = info['first-entry'] and info['first-entry'][1]
  if not oldest or ids.is_before(last_read, oldest) then return info.length, oldest end
  local count, first = 0, nil
  local is_long = walk.stream(keys.stream, '(' .. last_read, '+', function(id)
    count, first = count + 1, first or id
  end)
  if not is_long then return count, first end
  return group.lag and math.min(group.lag, info.length), first
end

local function count_lost()
  local count = tonumber(redis.call('HGET', keys.lost_counts, call.group) or 0)
  -- Queues and dead letters delete their own entries.
  if keys.list or letters.is_letter_stream(keys.stream) then return count end
  if not losses.are_possible(keys.stream, group) then return count end
  return count + select(2, losses.removed_before(keys.stream, group, info))
end

-- Returns three times in ms: the age of the oldest pending message, the age of the oldest message
-- that could start, and the longest that another program's consumer has held a message.
local function measure_ages(holders, first_unread)
  local pending_age, longest_idle = 0, 0
  local lag_age = first_unread and age_of(ids.time_of(first_unread)) or 0
  for _, holder in ipairs(holders) do
    local state, oldest = holder.state, holder.state ~= blocked and census.oldest_of(holder)
    -- A queued message counts as lag and not as pending. It may be waiting for a limit.
    if oldest and state == queued then
      local waited = oldest.count == 1 and age_of(oldest.added_at) or 0
      lag_age = math.max(lag_age, oldest.idle, waited)
    elseif oldest then
      pending_age = math.max(pending_age, age_of(oldest.added_at))
    end
    if oldest and state == running and not consumers.lease_of(holder.name) then
      longest_idle = math.max(longest_idle, oldest.idle)
    end
  end
  return pending_age, lag_age, longest_idle
end

local function list_consumers(holders)
  local held, listed = {}, {}
  for _, holder in ipairs(holders) do
    held[holder.name] = (held[holder.name] or 0) + holder.pending
  end
  for _, holder in ipairs(holders) do
    local name = holder.name
    if holder.state == running and holder.is_in_source then
      local is_live = holder.idle <= consumers.lease_of(name, fallback_lease)
      local report = is_live and redis.call('HGET', keys.activity, name)
      listed[#listed + 1] =
        { name, held[name], holder.idle, is_live and 1 or 0, report, consumers.version_of(name) }
    end
  end
  return listed
end

-- The last errors of some pending messages, without their stacks. A sample could miss a lone
-- timeout, so the messages that consumers report as timed out are added.
local function sample_errors(listed_consumers)
  local records, errors = attempts.sample(SAMPLED_FIELDS), {}
  for _, consumer in ipairs(listed_consumers) do
    local report = consumer[5] and cjson.decode(consumer[5]) or {}
    for _, ref in ipairs(report.timedOut or {}) do
      records[ref] = attempts.of(ref)
    end
  end
  for ref, record in pairs(records) do
    if record.error and not record.isPostponed and pending_rows.row(ref) then
      errors[#errors + 1] = job_record.without_stack(record.error)
    end
  end
  return errors
end

local holders, asleep, due = census.holders(), census.suspended()
-- A read passes over the skipped ids. They have ended, or are counted in another state.
local passed_over = skipped.count_after(last_read)
local waiting = census.resumed() + due - passed_over
local pending, retrying = 0, 0
for _, holder in ipairs(holders) do
  if holder.state == running or holder.state == delayed then
    pending = pending + holder.pending
  else
    waiting = waiting + holder.pending
  end
  if holder.state == delayed then retrying = retrying + holder.pending end
end
local unread, first_unread = count_unread()
local pending_age, lag_age, longest_idle = measure_ages(holders, first_unread)
local ready, held = backlog.count(holders, fallback_lease)
local open, listed_consumers = breaker.find_open(), list_consumers(holders)

return call.reply({
  keys.list and info.length - group.pending or unread,
  waiting,
  keys.list and redis.call('LLEN', keys.list) or 0,
  pending,
  retrying,
  asleep - due,
  pending_age,
  redis.call('EXISTS', keys.paused),
  last_read,
  info['entries-added'],
  listed_consumers,
  count_lost(),
  {
    lag_age,
    longest_idle,
    census.keys_blocked_by_letters(),
    pending > 0 and sample_errors(listed_consumers) or {},
  },
  { ready - passed_over, held },
  open and { open.error, breaker.trial_in(open) },
})
