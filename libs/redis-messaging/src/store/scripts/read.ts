import { BASICS } from '../../redis/script.js';
import { WAITING } from '../lua/consumer-names.js';
import { KEY_OF } from '../lua/lines.js';
import { READ_NEW } from '../lua/pending.js';
import { RECORD_LOSS } from '../lua/position.js';
import { SPARED } from '../lua/spared.js';
import { readScripts, type ReadScripts } from '../read-scripts.js';

/**
 * A script that reads entries which the group has never read, unless it is paused. `admit` is Lua
 * that returns whether `entry` may start.
 *
 * Arguments: how many to return at most, then those of `admit`. Result: a `ReadReply`.
 */
function readScript(admit: string): ReadScripts {
  return readScripts(
    [BASICS, READ_NEW, RECORD_LOSS, SPARED, ...(admit.includes('key_of') ? [KEY_OF] : [])],
    `
  if redis.call('EXISTS', paused) == 1 then return { {}, 'paused' } end
  local admitted, keyless = {}, 0
  local function admit(entry)${admit}end

  local found = check_position()
  local position, room, may_spare = found['last-delivered-id'], tonumber(args[1]), true
  while #admitted < room and budget > 0 do
    -- Few at a time, since any of them may be large.
    local count = math.min(room - #admitted, 8)
    local rows = may_spare and spared_ahead(position, count, found.pending > 0) or {}
    may_spare = next(rows) ~= nil
    local entries = read_new(stream, count)
    for _, entry in ipairs(entries) do
      position = entry[1]
      spend(entry[2])
      -- The rows may be those of entries that have been trimmed, and so end before this one.
      if rows[position] or may_spare and is_skipped(position) then
        give_back(unpack(rows[position] or { position, '' }))
      elseif admit(entry) then
        admitted[#admitted + 1] = entry
      end
    end
    if #entries < count then return { admitted, 'caught-up', position, keyless } end
  end
  return { admitted, may_spare and 'skipping' or 'behind', position, keyless }
`,
  );
}

export const READ: ReadScripts = readScript(`
    return true
`);

/**
 * For an ordered group. An entry whose key is free becomes that key's head and is returned. Any other
 * joins the key's chain, in Redis, until those before it have finished.
 *
 * Arguments of `admit`: the field that holds the key.
 */
export const READ_ORDERED: ReadScripts = readScript(`
    local id, key = entry[1], key_of(entry[2], args[2])
    if not key then
      keyless = keyless + 1
      return true
    end

    local tail = redis.call('HGET', chains, 'tail:' .. key)
    if not tail then
      redis.call('HSET', chains, 'tail:' .. key, id)
      redis.call('HSET', heads, id, key)
      return true
    end
    -- An entry that another program acknowledged is still in line, and keeps its place.
    if redis.call('HEXISTS', heads, id) == 1 then return true end
    if tail ~= id and redis.call('HEXISTS', chains, 'next:' .. id) == 0 then
      redis.call('HSET', chains, 'next:' .. tail, id, 'tail:' .. key, id)
    end
    redis.call('XCLAIM', stream, group, '${WAITING}', 0, id, 'JUSTID')
    return false
`);
