import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';
import { CONSUMER_NAMES } from './consumer-names.js';

/** Lua that finds a group's pending entries, and who holds them. */
export const PENDING = `
-- A group reads two streams. A ref is an entry's id, after an 'r' where the entry was redriven.
local function locate(ref)
  if string.byte(ref) == 114 then return redriven, string.sub(ref, 2) end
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
`;

/** Lua that tells whether a message which this consumer has run is running again, under a later delivery. */
export const REDELIVERED: Fragment = {
  uses: [PENDING, CONSUMER_NAMES],
  lua: `
-- Finished messages tend to be a consumer's oldest, so one call for that many finds nearly all.
local own_counts
local function is_redelivered(ref, count, batch_size)
  if not own_counts then
    own_counts = {}
    for _, row in ipairs(redis.pcall('XPENDING', stream, group, '-', '+', batch_size, me)) do own_counts[row[1]] = row[4] end
  end
  if own_counts[ref] == tonumber(count) then return false end
  local row = pending_row(ref)
  return row ~= nil and not is_reserved(row[2]) and not is_mine(ref, count)
end
`,
};

/** Lua that reads entries which the group has never read. */
export const READ_NEW = `
local function read_new(key, count, reader)
  local read = redis.call('XREADGROUP', 'GROUP', group, reader or me, 'COUNT', string.format('%d', count), 'STREAMS', key, '>')
  return read and read[1][2] or {}
end
`;

/** Lua that finds the first id which the group may not have finished. '(' in front means the id after it. */
export const FIRST_UNFINISHED: Fragment = {
  uses: [BASICS],
  lua: `
local function first_unfinished()
  local found = find_group(stream, group)
  if not found then return false end
  if found.pending == 0 then return '(' .. found['last-delivered-id'] end
  return redis.call('XPENDING', stream, group, '-', '+', 1)[1][1]
end
`,
};
