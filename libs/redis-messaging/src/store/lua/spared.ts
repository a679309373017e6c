import type { Fragment } from '../legacy-script.js';

/** How long `bulk_reads` lasts. The next bulk read makes it again. */
const BULK_READS_LIFE_MS = 60_000;
const REMOVED_GROUP_LIFE_MS = 365 * 86_400_000;

/**
 * Lua that allows and forbids bulk reads. A bulk read is a plain `XREADGROUP`, which can pass over
 * nothing. It also names the empty stream `bulk_reads`, so Redis refuses it while that key is missing.
 */
export const BULK_READS = `
local function allow_bulk_reads()
  if redis.call('EXISTS', bulk_reads) == 1 then return end
  redis.call('XGROUP', 'CREATE', bulk_reads, group, '0', 'MKSTREAM')
  redis.call('PEXPIRE', bulk_reads, ${BULK_READS_LIFE_MS})
end

local function forbid_bulk_reads()
  redis.call('DEL', bulk_reads)
end
`;

/**
 * Lua for the entries that a read passes over. Some were skipped or cancelled while unread. Others
 * were unfinished when the group was moved back, and must keep their steps and run once.
 *
 * A skipped entry has a second member, with a '!' in front. It must not run even if another
 * program's consumer has read it.
 */
export const SPARED: Fragment = {
  uses: [BULK_READS],
  lua: `
-- An id as text that sorts as ids do, followed by the id itself.
local function spared_member(id)
  local time, sequence = string.match(id, '(%d+)-(%d+)')
  return string.rep('0', 20 - #time) .. time .. string.rep('0', 20 - #sequence) .. sequence .. id
end

local function skip_unread(id)
  redis.call('ZADD', spared, 0, spared_member(id), 0, '!' .. spared_member(id))
  forbid_bulk_reads()
end

-- While its group is removed, the set waits for a rollback. Storing it anew ends the expiry.
local function expire_spared()
  redis.call('PEXPIRE', spared, '${REMOVED_GROUP_LIFE_MS}')
end

local function persist_spared()
  redis.call('ZUNIONSTORE', spared, 1, spared)
end

local function is_skipped(id)
  return redis.call('ZSCORE', spared, '!' .. spared_member(id)) ~= false
end

local function forget_spared(id)
  redis.call('ZREM', spared, spared_member(id), '!' .. spared_member(id))
end

local function forget_spared_up_to(id)
  redis.call('ZREMRANGEBYLEX', spared, '[0', '[' .. spared_member(id))
  redis.call('ZREMRANGEBYLEX', spared, '-', '[!' .. spared_member(id))
end

-- A skipped entry that was trimmed is never read, so nothing else would forget it.
local function forget_skipped_before(id)
  local members = redis.call('ZRANGE', spared, '-', '(!' .. spared_member(id), 'BYLEX', 'LIMIT', 0, 200)
  for _, member in ipairs(members) do forget_spared(string.sub(member, 42)) end
  return #members == 200
end

-- Those among the next entries, by id: each one's pending row, or one with no consumer.
local function spared_ahead(position, count, has_pending)
  local rows = {}
  if redis.call('EXISTS', spared) == 1 then
    for _, member in ipairs(redis.call('ZRANGE', spared, '(' .. spared_member(position), '+', 'BYLEX', 'LIMIT', 0, count)) do
      local id = string.sub(member, 41)
      rows[id] = { id, '', 0, 0 }
    end
  end
  if has_pending then
    for _, row in ipairs(redis.call('XPENDING', stream, group, '(' .. position, '+', count)) do rows[row[1]] = row end
  end
  return rows
end

-- A read takes an entry from whoever holds it. This puts it back as its row says that it was.
local function give_back(id, consumer, idle, count)
  forget_spared(id)
  if consumer == '' then return redis.call('XACK', stream, group, id) end
  redis.call('XCLAIM', stream, group, consumer, 0, id, 'IDLE', idle, 'RETRYCOUNT', count, 'JUSTID')
end
`,
};
