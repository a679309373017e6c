-- The ids that a group's reads pass over, in a sorted set. Some were skipped or cancelled while
-- unread. Others were unfinished when the group was moved back, and must not run a second time.
--
-- A skipped id has a second member, with a '!' in front. It must not run even if another program's
-- consumer has read it.
local bulk_reads = require('store.bulk_reads')
local call = require('store.call')
local keys = declare_keys('stream', 'skipped')

local skipped = {}

local REMOVED_GROUP_LIFE_MS = '31536000000'
local FORGET_PAGE = 200
local DIGITS = 20

-- Text that sorts as ids do, followed by the id itself.
local function member_of(id)
  local time, sequence = string.match(id, '(%d+)-(%d+)')
  return (string.rep('0', DIGITS - #time) .. time)
    .. (string.rep('0', DIGITS - #sequence) .. sequence)
    .. id
end

local function id_in(member)
  return string.sub(string.match(member, '%d.*'), 2 * DIGITS + 1)
end

-- The message will never run.
function skipped.add(id)
  redis.call('ZADD', keys.skipped, 0, member_of(id), 0, '!' .. member_of(id))
  bulk_reads.forbid()
end

function skipped.has(id)
  return redis.call('ZSCORE', keys.skipped, '!' .. member_of(id)) ~= false
end

-- The message is unfinished elsewhere, so a replay must not read its entry.
function skipped.pass_over(id)
  redis.call('ZADD', keys.skipped, 0, member_of(id))
end

-- True if the id was added by either `skipped.add` or `skipped.pass_over`.
function skipped.is_passed_over(id)
  return redis.call('ZSCORE', keys.skipped, member_of(id)) ~= false
end

-- How many ids after this one a read will pass over.
function skipped.count_after(id)
  return redis.call('ZLEXCOUNT', keys.skipped, '(' .. member_of(id), '+')
end

function skipped.is_empty()
  return redis.call('EXISTS', keys.skipped) == 0
end

function skipped.forget(id)
  redis.call('ZREM', keys.skipped, member_of(id), '!' .. member_of(id))
end

function skipped.forget_up_to(id)
  redis.call('ZREMRANGEBYLEX', keys.skipped, '[0', '[' .. member_of(id))
  redis.call('ZREMRANGEBYLEX', keys.skipped, '-', '[!' .. member_of(id))
end

-- Forgets a page of the skipped ids before `id`. A skipped entry that was trimmed is never read, so
-- nothing else would remove its id. Returns whether more are left.
function skipped.forget_before(id)
  local members =
    redis.call('ZRANGE', keys.skipped, '-', '(!' .. member_of(id), 'BYLEX', 'LIMIT', 0, FORGET_PAGE)
  for _, member in ipairs(members) do
    skipped.forget(id_in(member))
  end
  return #members == FORGET_PAGE
end

-- When the group is removed, the set is kept for a year, in case a rollback brings the group back.
function skipped.expire()
  redis.call('PEXPIRE', keys.skipped, REMOVED_GROUP_LIFE_MS)
end

-- Overwriting the set with itself clears its expiry.
function skipped.persist()
  redis.call('ZUNIONSTORE', keys.skipped, 1, keys.skipped)
end

function skipped.drop_all()
  redis.call('UNLINK', keys.skipped)
end

-- Finds the ids after `position` that a read of `count` entries must not deliver. Each id maps to
-- true, or to its XPENDING row if it is pending, as it can be after the group was moved back.
function skipped.ahead(position, count, has_pending)
  local found, after = {}, '(' .. member_of(position)
  for _, member in
    ipairs(redis.call('ZRANGE', keys.skipped, after, '+', 'BYLEX', 'LIMIT', 0, count))
  do
    found[id_in(member)] = true
  end
  if has_pending then
    for _, row in
      ipairs(redis.call('XPENDING', keys.stream, call.group, '(' .. position, '+', count))
    do
      found[row[1]] = row
    end
  end
  return found
end

-- Reverts the read of an entry that must not be delivered. A read takes a pending entry from its
-- consumer, so this restores the old `row`. If the entry was not pending, it is acknowledged.
function skipped.give_back(id, row)
  skipped.forget(id)
  if type(row) ~= 'table' then return redis.call('XACK', keys.stream, call.group, id) end
  local _, consumer, idle, count = unpack(row)
  local as_before = { 'IDLE', idle, 'RETRYCOUNT', count, 'JUSTID' }
  redis.call('XCLAIM', keys.stream, call.group, consumer, 0, id, unpack(as_before))
end

return skipped
