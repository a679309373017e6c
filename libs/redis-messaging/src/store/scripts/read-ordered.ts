import type { Script } from '../../redis/script.js';
import type { RawEntry } from '../../wire/fields.js';
import { groupScript, WAITING } from '../group-script.js';

/**
 * Reads new entries for an ordered group. One whose key is free becomes that key's head and is
 * returned. Any other joins the key's chain, in Redis, until those before it have finished.
 *
 * Arguments: how many to return at most, the field that holds the key. Result: an `OrderedReply`.
 */
export const READ_ORDERED: Script = groupScript(`
  local room, by = tonumber(args[1]), args[2]
  local function key_of(fields)
    local key
    for i = 1, #fields, 2 do
      if fields[i] == by and fields[i + 1] ~= '' then return fields[i + 1] end
      if fields[i] == '_key' and fields[i + 1] ~= '' then key = fields[i + 1] end
    end
    return key
  end

  local free, keyless = {}, 0
  while #free < room and budget > 0 do
    local found = check_position()
    local unfinished = found and spared_ahead(found, 100) or {}
    local entries = read_new(stream, math.min(room - #free, 100))
    if #entries == 0 then return { free, find_group(stream, group)['last-delivered-id'], keyless } end

    for _, entry in ipairs(entries) do
      local id, key = entry[1], key_of(entry[2])
      local row, tail = unfinished[id], key and redis.call('HGET', chains, 'tail:' .. key)
      spend(entry[2])
      if row then
        give_back(row)
      elseif tail and redis.call('HEXISTS', heads, id) == 1 then
        -- An entry that another program acknowledged is still in line, and keeps its place.
        free[#free + 1] = entry
      elseif tail then
        if tail ~= id and redis.call('HEXISTS', chains, 'next:' .. id) == 0 then
          redis.call('HSET', chains, 'next:' .. tail, id, 'tail:' .. key, id)
        end
        redis.call('XCLAIM', stream, group, '${WAITING}', 0, id, 'JUSTID')
      else
        if key then
          redis.call('HSET', chains, 'tail:' .. key, id)
          redis.call('HSET', heads, id, key)
        else
          keyless = keyless + 1
        end
        free[#free + 1] = entry
      end
    end
  end
  return { free, false, keyless }
`);

/** The second member is the last id that the group has read, where that is the stream's last. */
export type OrderedReply = [free: RawEntry[], caughtUpAt: Buffer | null, keyless: number];
