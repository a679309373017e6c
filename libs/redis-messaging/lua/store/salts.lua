-- The salt that makes a group's step keys differ from those on another server, or from those used
-- before its stream was deleted and created again (an earlier life of the stream). It is one hash:
--
-- - `salt`: random text.
-- - `switches`: ids in rising order. Entries after the first are salted, those after the second are
--   not, and so on. A worker of format 2 doesn't use salts, so entries that such a worker may run
--   are not salted.
-- - `older_seen_at`: when such a worker was last seen.
-- - `fixed_up_to`: step keys may exist for entries up to this id, so no switch is added before it.
-- - `witness`, `witness_digest`: an entry that the group has read. It shows whether a stream that
--   has lost its group is still the same stream.
-- - `reused_up_to`, `life_salt`: an earlier life of the stream had ids up to `reused_up_to`. New
--   entries that reuse those ids are salted with `life_salt`.
-- - `has_survivors`: '1' if dead letters or moved messages may remain from an earlier life.
-- - `is_used`: set when the group makes its first step key. Until then the hash has an expiry, so a
--   group with no steps leaves nothing behind.
local call = require('store.call')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local flat = require('lib.flat')
local groups = require('lib.groups')
local ids = require('lib.ids')
local position = require('store.position')
local walk = require('lib.walk')
local keys =
  declare_keys('stream', 'salts', 'letters', 'letter_counts', 'moved', 'redriven', 'removed_groups')

local salts = {}

-- How long step keys stay unsalted after an older worker was seen, so that a rollback to that
-- worker doesn't change any key.
salts.ROLLBACK_WINDOW_MS = 7 * 86400000
local UNUSED_LIFE_MS = 365 * 86400000

local function load()
  local record = flat.by_name(redis.call('HGETALL', keys.salts))
  return record.salt and record or nil
end

local function save(record)
  local values = {}
  for name, value in pairs(record) do
    flat.append(values, name, value)
  end
  redis.call('HSET', keys.salts, unpack(values))
end

-- Lua's random numbers are the same on every server. A consumer's name has a random part.
local function new_salt()
  return string.sub(redis.sha1hex(string.format('%s %d', call.consumer, clock.tick())), 1, 24)
end

local function later(a, b)
  return ids.is_before(a, b) and b or a
end

local function describe_stream()
  return flat.by_name(redis.call('XINFO', 'STREAM', keys.stream))
end

local function is_salting(record)
  return select(2, string.gsub(record.switches, '%S+', '')) % 2 == 1
end

local function is_in_window(older_seen_at)
  return clock.now() - older_seen_at < salts.ROLLBACK_WINDOW_MS
end

-- Turns salting on or off for the entries after `id`, except those that may already have step keys.
local function switch(record, id)
  local earlier, last = string.match(record.switches, '^(.-) ?(%S*)$')
  id = later(id, record.fixed_up_to)
  if last ~= '' and not ids.is_before(last, id) then
    record.switches = earlier
  else
    record.switches = last == '' and id or record.switches .. ' ' .. id
  end
end

local function note_older(record)
  if is_salting(record) then switch(record, '0-0') end
  record.older_seen_at = clock.now()
end

-- Whether the group has a consumer of an earlier format, and whether it has one of this format.
local function find_workers()
  local has_older, has_current = false, false
  for _, consumer in ipairs(groups.consumers_of(keys.stream, call.group)) do
    local format = consumers.format_of(consumer.name)
    has_older = has_older or format == 2
    has_current = has_current or format ~= nil and format > 2
  end
  return has_older, has_current
end

local function digest_of(entry)
  local starts = {}
  for i, field in ipairs(entry[2]) do
    starts[i] = string.sub(field, 1, 4096)
  end
  return redis.sha1hex(table.concat(starts, ' '))
end

-- Decides for good whether the entries up to `last_read` are salted.
local function fix_up_to(record, last_read, has_older)
  if has_older then
    note_older(record)
  elseif not is_salting(record) and not is_in_window(record.older_seen_at) then
    switch(record, describe_stream()['last-generated-id'])
  end
  record.fixed_up_to = later(record.fixed_up_to, last_read)
  if record.witness == last_read then return end
  local entry = walk.newest_up_to(keys.stream, last_read, '-')
  if entry then
    record.witness, record.witness_digest = entry[1], digest_of(entry)
  end
end

local function has_started_over(record)
  if record.witness == '' then return false end
  local entry = redis.call('XRANGE', keys.stream, record.witness, record.witness)[1]
  if entry then return digest_of(entry) ~= record.witness_digest end
  local stream = describe_stream()
  return ids.is_before(stream['last-generated-id'], record.witness)
    or stream['entries-added'] == stream.length
end

-- Whether the group has messages that would outlast its stream.
local function has_survivors()
  return redis.call('HEXISTS', keys.letter_counts, call.group) == 1
    or redis.call('EXISTS', keys.moved, keys.redriven) > 0
end

local function new_record(older_seen_at)
  return {
    salt = new_salt(),
    switches = '',
    older_seen_at = older_seen_at,
    fixed_up_to = '0-0',
    witness = '',
  }
end

-- Stores the record of a group that may have made no key yet.
local function save_at_boot(record)
  save(record)
  if not record.is_used then redis.call('PEXPIRE', keys.salts, UNUSED_LIFE_MS) end
  return tonumber(record.older_seen_at)
end

-- For a group that has just been created. `older_seen_at` is when the caller's app last had an
-- older worker in any group. `was_flushed` means that the caller had used the group before it
-- vanished, so the group had a salt record then. `last_id` is the stream's last generated id.
-- Returns the group's own `older_seen_at`.
function salts.note_made(older_seen_at, was_flushed, last_id)
  local stored = load()
  local record = stored or new_record(older_seen_at)
  -- With no record, any surviving messages are from an older release. Their stream may have been
  -- deleted, so their ids are unknown, and every id up to now is treated as used.
  if not stored and has_survivors() then record.fixed_up_to = clock.now() .. '-0' end
  if not stored and not is_in_window(older_seen_at) then
    -- A group of this name may have run the entries that are there already.
    switch(record, was_flushed and '0-0' or last_id)
  elseif stored and has_started_over(record) then
    record.reused_up_to, record.life_salt, record.witness = record.fixed_up_to, new_salt(), ''
    record.has_survivors = (has_survivors() or redis.call('XLEN', keys.letters) > 0) and '1' or '0'
  end
  record.fixed_up_to = later(record.fixed_up_to, position.find_group()['last-delivered-id'])
  return save_at_boot(record)
end

-- For a group that a booting process has found. Returns its `older_seen_at`.
function salts.note_found(group)
  local record, last_read = load() or new_record(clock.now()), group['last-delivered-id']
  local has_older, has_current = find_workers()
  -- A worker of this format advances `fixed_up_to` when it stops. So if the group has read past
  -- that id, an older worker must have read those entries.
  if not has_older and not has_current and ids.is_before(record.fixed_up_to, last_read) then
    if is_salting(record) then
      local salted_after = string.match(record.switches, '%S+$')
      switch(record, '0-0')
      switch(record, later(last_read, salted_after))
    else
      note_older(record)
    end
  end
  fix_up_to(record, last_read, has_older)
  return save_at_boot(record)
end

function salts.note_older_worker()
  local record = load()
  if not record then return end
  note_older(record)
  save(record)
end

function salts.note_leaving()
  local record, group = load(), position.find_group()
  if not record or not group then return end
  fix_up_to(record, group['last-delivered-id'], (find_workers()))
  save(record)
end

-- A removed group may come back, and redrive its letters or replay its entries.
function salts.note_removed()
  if redis.call('HEXISTS', keys.letter_counts, call.group) == 1 then return end
  if redis.call('HEXISTS', keys.removed_groups, call.group) == 1 then
    redis.call('HDEL', keys.salts, 'is_used')
    redis.call('PEXPIRE', keys.salts, UNUSED_LIFE_MS)
  else
    redis.call('UNLINK', keys.salts)
  end
end

-- Returns the record, after fixing it so that step keys can't change for any entry that the group
-- has read. Returns nil if both the group and its record are gone.
function salts.use()
  local record, group = load(), position.find_group()
  if group then
    record = record or new_record(clock.now())
    fix_up_to(record, group['last-delivered-id'], (find_workers()))
  end
  if not record then return nil end
  if not record.is_used then
    -- This drops the expiry, as the documented ACL has no PERSIST.
    redis.call('DEL', keys.salts)
    record.is_used = '1'
  end
  -- This is always a write, so that a WAIT after it covers the record.
  save(record)
  return record
end

return salts
