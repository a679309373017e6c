-- Stores an entry for later, under its `id`. It may have a `ttl`, and a `dedupeFor` or an `own`
-- id. That has the `name` of its field, its event `type`, and when it is due, as `at` or `delay`.
-- If it comes from the outbox, it has an `arrival`, as in send/arrivals.lua, and `ownIdPrefix`.
--
-- Keys: any dedupe key and its alias key, and any arrival key.
-- Result: the id, the first id that its dedupe key or own id got, `OTHER_TYPE` or `CANCELLED`.
local clock = require('lib.clock')
local runs = require('send.runs')
local schedules = require('wire.schedules')

local schedule = {}

local stream, hash = KEYS[1], KEYS[3]

-- The stream's key shows that the name is in use. Only a group can make a stream with no entry.
function schedule.reserve_name()
  if redis.call('EXISTS', stream) == 1 then return end
  redis.call('XGROUP', 'CREATE', stream, '_new', '0', 'MKSTREAM')
  redis.call('XGROUP', 'DESTROY', stream, '_new')
end

function schedule.rehearse()
  redis.call('HLEN', hash)
end

-- The id and the timing of the entry that has the run's own id, or had it when its row was written.
local function find_first(run)
  local id, timing = schedules.find_named(hash, run.own.name)
  if id or not run.arrival then return id, timing end
  local key = schedules.past_key_of(run.ownIdPrefix, run.own.name)
  local sent = require('wire.past_ids').find(key, run.arrival.age)
  return sent and sent.id, sent
end

local function store_with_own_id(run, fields)
  local own = run.own
  local first_id, first = find_first(run)
  if first_id then
    return first.type == own.type and first_id or runs.refuse(run, fields, runs.OTHER_TYPE)
  end
  schedule.reserve_name()
  local timing =
    { name = own.name, type = own.type, due = own.at or clock.now() + run.skew + own.delay }
  schedules.store_named(hash, run.id, fields, run.ttl, timing)
  return run.id
end

local function store(run, fields, dedupe_key, alias_key)
  if run.own then return store_with_own_id(run, fields) end
  local first_id = dedupe_key and redis.call('GET', dedupe_key)
  if first_id then return first_id end
  schedule.reserve_name()
  if dedupe_key then
    local written_at = clock.now() - (run.arrival and run.arrival.age or 0)
    local life = string.format('%d', run.dedupeFor)
    schedules.store_deduplicated(hash, run.id, fields, run.ttl, dedupe_key, written_at)
    redis.call('SET', alias_key, run.id, 'PX', life)
    redis.call('SET', dedupe_key, run.id, 'PX', life)
  else
    schedules.store(hash, run.id, fields, run.ttl)
  end
  return run.id
end

-- A cancelled row may repeat a row that was in the outbox with it, so that row's entry goes too. An
-- entry that was written after the cancel is a replacement, and stays.
local function remove_original(dedupe_key, cancelled_at)
  local first_id = redis.call('GET', dedupe_key)
  if not first_id then return end
  local _, _, _, written_at = schedules.load(hash, first_id)
  if (written_at or 0) < cancelled_at then schedules.remove(hash, first_id) end
end

function schedule.apply(run)
  return runs.map_entries(run, function(fields)
    local dedupe_key = run.dedupeFor and runs.next_key()
    local alias_key = run.dedupeFor and runs.next_key()
    if not run.arrival then return store(run, fields, dedupe_key, alias_key) end
    return require('send.arrivals').store(run, fields, function()
      return store(run, fields, dedupe_key, alias_key)
    end, function(cancelled_at)
      if dedupe_key then remove_original(dedupe_key, cancelled_at) end
    end)
  end)
end

return schedule
