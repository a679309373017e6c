#!lua flags=allow-oom
-- Makes the group unless it exists, in one of four ways:
--
-- - `after`: after the given id.
-- - `new`: after the stream's last entry.
-- - `unset`: at the beginning, unless another group has history that this one would run again.
-- - `restore`: after the given id, or at the beginning if the stream has started over below it.
--
-- A group that was removed never starts before the last id that it had read. A name that would
-- share keys with another stream or queue is refused.
--
-- Arguments: when the caller's app last had an older worker (see `store.salts`), the way, an id,
-- then the names of the stream's groups in the caller's app.
-- Result: a `CreateReply`.
-- @read-mostly
local bulk_reads = require('store.bulk_reads')
local call = require('store.call')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local entries = require('wire.entries')
local flat = require('lib.flat')
local groups = require('lib.groups')
local ids = require('lib.ids')
local lost = require('store.lost')
local names = require('wire.names')
local ordered_keys = require('store.ordered_keys')
local position = require('store.position')
local salts = require('store.salts')
local skipped = require('store.skipped')
local keys = declare_keys(
  'stream',
  'redriven',
  'letters',
  'retries',
  'attempts',
  'letter_counts',
  'heads',
  'chains',
  'paused',
  'removed_groups',
  'list'
)

local DAY_MS = 86400000

local older_seen_at, way, id, siblings = tonumber(call.args[1]), call.args[2], call.args[3], {}
for i = 4, #call.args do
  siblings[call.args[i]] = call.args[i] ~= call.group
end
local exists

-- Returns a key that holds another type than it should, and that type.
local function find_wrong_type()
  local types = {
    [keys.stream] = 'stream',
    [keys.redriven] = 'stream',
    [keys.letters] = 'stream',
    [keys.retries] = 'zset',
    [keys.attempts] = 'hash',
    [keys.letter_counts] = 'hash',
    [keys.heads] = 'hash',
    [keys.chains] = 'hash',
    [keys.paused] = 'string',
  }
  if keys.list then types[keys.list] = 'list' end
  for key, wanted in pairs(types) do
    local found = redis.call('TYPE', key).ok
    if found ~= 'none' and found ~= wanted then return key, found end
  end
end

local function find_conflict(own)
  if names.is_foreign(keys.redriven, '_dlq.id') then return keys.redriven end
  if not exists and names.is_foreign(keys.letters, '_dlq.id') then return keys.letters end
  -- Other programs may have made both streams. Then the first to have a group keeps the helper
  -- keys.
  local alias = names.alias_of(own)
  if alias and names.type_of(alias) == 'stream' then
    if groups.find(alias, call.group) or not exists and #groups.of(alias) > 0 then return alias end
  end
  local conflict = names.find_conflict(own, keys.list, false)
  if conflict or exists then return conflict end
  conflict = names.find_taken_helper(own) or names.find_taken_group_helper(own, call.group)
  if conflict or not keys.list then return conflict end
  if #groups.of(keys.stream) > 0 or names.is_foreign(keys.stream, entries.QUEUE_JOB) then
    return keys.stream
  end
end

-- Returns a group whose history this one would run again, and a `HistoryKind`.
local function find_history(first)
  local is_old = ids.is_before(first, (clock.now() - DAY_MS) .. '-0')
  for _, other in ipairs(groups.of(keys.stream)) do
    local has_read = not ids.is_before(other['last-delivered-id'], first)
    local holds_first = #redis.call('XPENDING', keys.stream, other.name, first, first, 1) > 0
    if has_read and (not holds_first or (other['entries-read'] or 0) > other.pending) then
      if is_old then return other.name, 'old' end
      local is_live = siblings[other.name]
        or consumers.any_live(keys.stream, other.name, consumers.lease_of(call.consumer))
      if not is_live then return other.name, 'idle' end
    end
  end
  for name, last_read in pairs(flat.by_name(redis.call('HGETALL', keys.removed_groups))) do
    if not siblings[name] and not ids.is_before(last_read, first) then return name, 'removed' end
  end
end

local wrong_key, wrong_type = find_wrong_type()
if wrong_key then return call.reply({ 'wrong-type', wrong_key, wrong_type }) end
exists = position.find_group()
local own = keys.list or keys.stream
local conflict = find_conflict(own)
if conflict then return call.reply({ 'name-clash', names.describe_conflict(own, conflict) }) end
if exists then
  -- A process also boots while Redis refuses writes.
  local is_noted, seen_at = pcall(salts.note_found, exists)
  older_seen_at = is_noted and seen_at or 0
  return call.reply({ 'found', position.first_unfinished(), clock.now(), older_seen_at })
end

local info = { ['last-generated-id'] = '0-0', ['entries-added'] = 0 }
if redis.call('EXISTS', keys.stream) == 1 then
  info = flat.by_name(redis.call('XINFO', 'STREAM', keys.stream))
end
local last_id, removed_at =
  info['last-generated-id'], redis.call('HGET', keys.removed_groups, call.group)
if way == 'restore' and ids.is_before(last_id, id) then id = '0-0' end

local comes_back = removed_at
  and not ids.is_before(last_id, removed_at)
  and ids.time_of(last_id) >= ids.EARLIEST_CLOCK
local resumes = comes_back and way ~= 'new' and ids.is_before(id, removed_at)
if resumes then
  id = removed_at
elseif way == 'unset' and info['first-entry'] then
  local other, kind = find_history(info['first-entry'][1])
  if other then return call.reply({ 'has-history', other, kind }) end
end

ordered_keys.drop_all()
bulk_reads.forbid()
if comes_back then
  skipped.persist()
else
  skipped.drop_all()
end
redis.call('HDEL', keys.removed_groups, call.group)
if way == 'new' then
  redis.call(
    'XGROUP',
    'CREATE',
    keys.stream,
    call.group,
    '$',
    'MKSTREAM',
    'ENTRIESREAD',
    info['entries-added']
  )
else
  redis.call('XGROUP', 'CREATE', keys.stream, call.group, id, 'MKSTREAM')
end
lost.check()
older_seen_at = salts.note_made(older_seen_at, way == 'restore', last_id)
local outcome = resumes and 'resumed' or 'made'
return call.reply({ outcome, position.first_unfinished(), clock.now(), older_seen_at })
