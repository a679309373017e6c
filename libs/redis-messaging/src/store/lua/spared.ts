/**
 * Lua for a replay. It spares the entries that were unfinished when the group was moved back, so
 * that each keeps its steps and runs once.
 */
export const SPARED = `
-- An id as text that sorts as ids do, followed by the id itself.
local function spared_member(id)
  local time, sequence = string.match(id, '(%d+)-(%d+)')
  return string.rep('0', 20 - #time) .. time .. string.rep('0', 20 - #sequence) .. sequence .. id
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
  redis.call('ZREM', spared, spared_member(id))
  if consumer == '' then return redis.call('XACK', stream, group, id) end
  redis.call('XCLAIM', stream, group, consumer, 0, id, 'IDLE', idle, 'RETRYCOUNT', count, 'JUSTID')
end

local function forget_spared_up_to(id)
  redis.call('ZREMRANGEBYLEX', spared, '-', '[' .. spared_member(id))
end
`;
