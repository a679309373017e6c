import { ALLOW_OOM, BASICS, Script } from '../redis/script.js';
import type { StreamKeys } from '../wire/keys.js';
import { POSITION } from './lua/position.js';

/** The reserved consumer that holds entries while they wait for a retry. */
export const RETRYING = '_retrying';
/** The reserved consumer that holds entries which any process may start now. */
export const RELEASED = '_released';

/** The reserved consumer that holds an ordered group's entries while their key is busy. */
export const WAITING = '_waiting';

/** Lua: a consumer's name ends with its lease. Another program's consumer gets the fallback. */
export const LEASE_OF = `
local function lease_of(name, fallback)
  return tonumber(string.match(name, ':lease=(%d+)$')) or fallback
end

local function is_reserved(name)
  return name == '${RETRYING}' or name == '${RELEASED}' or name == '${WAITING}'
end
`;

export function groupKeys(keys: StreamKeys, group: string): string[] {
  return [
    keys.stream,
    keys.redriven(group),
    keys.retries(group),
    keys.history(group),
    keys.deadLetters,
    keys.deadLetterCounts,
    keys.heads(group),
    keys.chains(group),
    keys.paused(group),
    keys.lost,
    keys.spared(group),
    ...(keys.list === undefined ? [] : [keys.list]),
  ];
}

const PRELUDE = `
local stream, redriven, retries, history, dlq, dlq_counts, heads, chains, paused, lost_counts, spared, list = unpack(KEYS)
local group, me = ARGV[1], ARGV[2]
local args = { unpack(ARGV, 3) }
local letters, has_freed, lost = {}, 0, 0

-- A group reads two streams. A ref is an entry's id, after an 'r' where the entry was redriven.
local function locate(ref)
  if string.sub(ref, 1, 1) == 'r' then return redriven, string.sub(ref, 2) end
  return stream, ref
end

-- The streams that exist now, each with what goes before its ids in a ref.
local function sources()
  if redis.call('EXISTS', redriven) == 0 then return { { stream, '' } } end
  return { { stream, '' }, { redriven, 'r' } }
end

-- { id, consumer, idle time, delivery count }, or nil where the entry is not pending.
local function pending_row(ref)
  local key, id = locate(ref)
  local rows = redis.pcall('XPENDING', key, group, id, id, 1)
  if rows.err and not string.find(rows.err, 'NOGROUP') then error(rows) end
  return rows[1]
end

-- The count tells this delivery from a later one of the same entry to the same consumer.
local function is_mine(ref, count)
  local row = pending_row(ref)
  return row ~= nil and row[2] == me and row[4] == tonumber(count)
end

local function history_of(ref)
  return cjson.decode(redis.call('HGET', history, ref) or '{}')
end

local function save_history(ref, record)
  redis.call('HSET', history, ref, cjson.encode(record))
end

local function steps_field(ref)
  return 'steps:' .. ref
end

local function steps_of(ref)
  return redis.call('HGET', history, steps_field(ref)) or ''
end

-- The first id that the group may not have finished. '(' in front means the id after it.
local function first_unfinished()
  local found = find_group(stream, group)
  if not found then return false end
  if found.pending == 0 then return '(' .. found['last-delivered-id'] end
  return redis.call('XPENDING', stream, group, '-', '+', 1)[1][1]
end

local function read_new(key, count)
  local read = redis.call('XREADGROUP', 'GROUP', group, me, 'COUNT', count, 'STREAMS', key, '>')
  return read and read[1][2] or {}
end

-- Returns the group, once it has recorded the entries that were removed before it read them.
local function check_position()
  local found = find_group(stream, group)
  if found and may_have_lost(stream, found, list) then
    local count = recount(stream, found)
    if count > 0 then redis.call('HINCRBY', lost_counts, group, count) end
    lost = lost + count
  end
  return found
end

-- An id as text that sorts as ids do.
local function sortable(id)
  local time, sequence = string.match(id, '(%d+)-(%d+)')
  return string.rep('0', 20 - #time) .. time .. string.rep('0', 20 - #sequence) .. sequence
end

-- After a move back, the entries ahead that were unfinished then. The replay spares them, so each
-- keeps its steps and runs once. By id: its pending row, or one with no consumer if it has finished.
local function spared_ahead(found, count)
  local rows, position = {}, found['last-delivered-id']
  if redis.call('EXISTS', spared) == 1 then
    redis.call('ZREMRANGEBYLEX', spared, '-', '(' .. sortable(position) .. '~')
    for _, member in ipairs(redis.call('ZRANGE', spared, 0, count - 1)) do
      local id = string.sub(member, 41)
      rows[id] = { id, '', 0, 0 }
    end
  end
  if found.pending > 0 then
    for _, row in ipairs(redis.call('XPENDING', stream, group, '(' .. position, '+', count)) do rows[row[1]] = row end
  end
  return rows
end

-- A read takes an entry from whoever holds it. This puts it back as its row says that it was.
local function give_back(row)
  local id, consumer, idle, count = unpack(row)
  if consumer == '' then return redis.call('XACK', stream, group, id) end
  redis.call('XCLAIM', stream, group, consumer, 0, id, 'IDLE', idle, 'RETRYCOUNT', count, 'JUSTID')
end

-- Where a finished entry was first in line for its key, the next falls due, as a retry would.
local function pass_key_on(id)
  local key = redis.call('HGET', heads, id)
  if not key then return end
  local following = redis.call('HGET', chains, 'next:' .. id)
  redis.call('HDEL', heads, id)
  redis.call('HDEL', chains, following and 'next:' .. id or 'tail:' .. key)
  if not following then return end
  redis.call('HSET', heads, following, key)
  redis.call('ZADD', retries, now() - 1, following)
  has_freed = 1
end

-- Removes everything that was kept about entries which are no longer pending.
local function forget(refs)
  if redis.call('EXISTS', history, retries) > 0 then
    for _, ref in ipairs(refs) do redis.call('HDEL', history, ref, steps_field(ref)) end
    redis.call('ZREM', retries, unpack(refs))
  end
  if redis.call('EXISTS', heads) == 1 then
    for _, ref in ipairs(refs) do pass_key_on(ref) end
  end
end

-- Acknowledges entries. Those of the private streams are deleted too.
local function finish(refs)
  local ids = {}
  for _, ref in ipairs(refs) do
    local key, id = locate(ref)
    if key == stream then
      ids[#ids + 1] = id
    else
      redis.call('XACK', key, group, id)
      redis.call('XDEL', key, id)
      if redis.call('XLEN', key) == 0 then redis.call('DEL', key) end
    end
  end
  if #ids > 0 then redis.call('XACK', stream, group, unpack(ids)) end
  if #ids > 0 and list then redis.call('XDEL', stream, unpack(ids)) end
  forget(refs)
end

-- A redriven entry is a copy of its dead letter. Takes the failure record off its end.
local function cut_record(fields)
  local record = {}
  while #fields > 0 and not record['_dlq.id'] do
    local value = table.remove(fields)
    record[table.remove(fields)] = value
  end
  return record
end

local function pack(fields)
  for i, field in ipairs(fields) do fields[i] = #field .. ':' .. field end
  return table.concat(fields)
end

-- Writes the dead letter, which can fail, and only then acknowledges.
local function dead_letter(ref, reason, failure, attempts)
  local key, id = locate(ref)
  local entry = redis.call('XRANGE', key, id, id)[1]
  local fields = entry and entry[2] or {}
  spend(fields)
  if not entry then
    -- A dead letter that was redriven or discarded before its handler got to it is no loss.
    if string.find(stream, '}.*:dlq$') then return finish({ ref }) end
    reason = 'trimmed'
    failure = '{"name":"Trimmed","message":"The entry was removed from the stream before this group had finished it."}'
  end

  local earlier = key == redriven and cut_record(fields) or {}
  local message_id, packed = earlier['_dlq.id'] or id, earlier['_dlq.packed']
  if #fields > 7900 then packed, fields = pack(fields), {} end
  local function note(name, value)
    if not value then return end
    fields[#fields + 1] = '_dlq.' .. name
    fields[#fields + 1] = value
  end
  note('id', message_id)
  note('group', group)
  note('reason', reason)
  note('error', failure)
  note('attempts', attempts or history_of(ref).failures or 0)
  local steps = (earlier['_dlq.steps'] or '') .. steps_of(ref)
  note('steps', steps ~= '' and steps)
  note('packed', packed)

  local letter_id = redis.call('XADD', dlq, '*', unpack(fields))
  finish({ ref })
  redis.call('HINCRBY', dlq_counts, group, 1)
  letters[#letters + 1] = { letter_id, message_id, reason, failure }
end

-- Gives a pending entry to a consumer, and returns what XCLAIM says of it. XCLAIM erases the row
-- of a trimmed entry, so that becomes a dead letter here, whose key is first checked for its type.
local checked_dlq
local function claim(ref, consumer, ...)
  checked_dlq = checked_dlq or redis.call('XLEN', dlq)
  local key, id = locate(ref)
  local claimed = redis.call('XCLAIM', key, group, consumer, 0, id, ...)[1]
  if not claimed then dead_letter(ref) end
  return claimed
end

-- Frees an entry for any process, at no cost in attempts or crashes.
local function release(ref)
  if not claim(ref, '${RELEASED}', 'JUSTID') then return end
  local record = history_of(ref)
  if record.alone then
    record.alone = nil
    save_history(ref, record)
  end
end
`;

/**
 * A script that changes one group's state.
 *
 * Keys: those of `groupKeys`. Arguments: the group, the consumer, then the script's own `args`.
 * Reply: the script's own result, `[id, message id, reason, error]` for each new dead letter, 1
 * where it has freed an entry that waited for its key, and the entries that it found lost.
 */
export function groupScript(body: string): Script {
  return new Script(
    `${ALLOW_OOM}${BASICS}${LEASE_OF}${POSITION}${PRELUDE}
local function main()${body}end
local result = main() or false
return { result, letters, has_freed, lost }`,
  );
}
