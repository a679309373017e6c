#!lua flags=allow-oom
-- Destroys a group and the data that is kept for it. Its dead letters and a queue's list stay. Its
-- position and skipped ids stay too, so that `create_group` can go on from there. The script does
-- nothing if a consumer has joined, or a message has arrived, since the count.
--
-- Arguments: the lease for other programs' consumers, then the result of `lastIdsOf` at the count,
-- or nothing to drop whatever there is. Result: 1 if the group was removed.
local call = require('store.call')
local consumers = require('wire.consumers')
local flat = require('lib.flat')
local generations = require('store.generations')
local group_keys = require('store.group_keys')
local ids = require('lib.ids')
local position = require('store.position')
local refs = require('store.refs')
local salts = require('store.salts')
local skipped = require('store.skipped')
local keys = declare_keys('stream', 'list', 'removed_groups', 'open_jobs')

local function has_new_messages()
  for i, stream in ipairs(refs.streams()) do
    local counted = call.args[i + 1]
    local info = counted and flat.by_name(redis.call('XINFO', 'STREAM', stream.key))
    if counted and counted ~= info['last-generated-id'] then return true end
  end
end

-- Stores the group's position, and drops other removed groups' positions that no longer matter. A
-- position matters only while the stream has entries up to it, or the group has left skipped ids or
-- open jobs.
local function remember_position(last_read)
  local first = redis.call('XRANGE', keys.stream, '-', '+', 'COUNT', 1)[1]
  local function has_entries_up_to(id)
    return first and not ids.is_before(id, first[1])
  end
  local others = flat.by_name(redis.call('HRANDFIELD', keys.removed_groups, 20, 'WITHVALUES'))
  for name, id in pairs(others) do
    if not has_entries_up_to(id) then redis.call('HDEL', keys.removed_groups, name) end
  end
  local has_left_work = not skipped.is_empty() or redis.call('EXISTS', keys.open_jobs) == 1
  if has_entries_up_to(last_read) or first and has_left_work then
    redis.call('HSET', keys.removed_groups, call.group, last_read)
  end
end

local group = position.find_group()
if not group or consumers.any_live(keys.stream, call.group, tonumber(call.args[1])) then
  return call.reply(0)
end
if has_new_messages() then return call.reply(0) end

if keys.list then
  redis.call('UNLINK', keys.stream)
else
  redis.call('XGROUP', 'DESTROY', keys.stream, call.group)
end
-- A group that is in a replay has read further than its position.
local last_read, replayed = group['last-delivered-id'], generations.replayed_up_to()
if replayed and ids.is_before(last_read, replayed) then last_read = replayed end
skipped.forget_up_to(last_read)
skipped.expire()
remember_position(last_read)
group_keys.remove()
salts.note_removed()
return call.reply(1)
