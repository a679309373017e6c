-- Counts what a new worker could start now, apart from unread entries and schedules.
local call = require('store.call')
local census = require('store.census')
local consumers = require('wire.consumers')
local queued = require('states.queued')
local released = require('states.released')
local running = require('states.running')
local slots = require('store.slots')
local keys = declare_keys('retries')

local backlog = {}

-- How many fields of the slots hash to sample. Each busy key has two or three fields.
local SLOT_FIELDS_READ = 3000

-- The queued messages whose key has no free slot.
local function count_behind_slots()
  local limit, count = queued.key_concurrency(), 0
  for _, key in ipairs(limit > 0 and slots.sample_full_keys(limit, SLOT_FIELDS_READ) or {}) do
    count = count + queued.count_of_key(key)
  end
  return count
end

-- Counts the messages that are due or resumed, and that no take has fetched yet. This includes the
-- new head of an ordered key, which is stored in `retries`.
function backlog.count_due()
  local _, woken = census.suspended()
  return woken + census.resumed() + redis.call('ZCOUNT', keys.retries, '-inf', '(' .. call.time())
end

-- Returns how many messages are ready, and how many are held by live consumers. A dead consumer's
-- messages count as ready, since a new worker would recover them. `holders` are from
-- `census.holders`.
function backlog.count(holders, fallback_lease)
  local is_live, ready, held = {}, backlog.count_due() - count_behind_slots(), 0
  for _, holder in ipairs(holders) do
    if holder.is_in_source then
      is_live[holder.name] = holder.idle <= consumers.lease_of(holder.name, fallback_lease)
    end
  end
  for _, holder in ipairs(holders) do
    local state = holder.state
    if state == running and is_live[holder.name] then
      held = held + holder.pending
    elseif state == running or state == released or state == queued then
      ready = ready + holder.pending
    end
  end
  return ready, held
end

return backlog
