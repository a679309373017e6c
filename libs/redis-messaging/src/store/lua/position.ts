import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';

/**
 * Lua that finds entries which were removed before a group had read them. A read passes over them
 * in silence, so this has to look first.
 */
export const POSITION = `
-- Where no entry is left at or before the group's position, all that were ever removed lie behind
-- it, and it should have read that many. Returns that number, and how many of them it never read.
local function removed_before(key, found)
  local info, position = by_name(redis.call('XINFO', 'STREAM', key)), found['last-delivered-id']
  if not is_before(position, info['last-generated-id']) then return info['entries-added'], 0 end
  if info['first-entry'] and not is_before(position, info['first-entry'][1]) then return nil, 0 end
  local removed = info['entries-added'] - info.length
  return removed, math.max(removed - (found['entries-read'] or removed), 0)
end

-- Corrects Redis's count of what the group has read, which its lag comes from. Returns the loss.
local function recount(key, found)
  local read, lost = removed_before(key, found)
  if read and read ~= found['entries-read'] then
    redis.call('XGROUP', 'SETID', key, found.name, found['last-delivered-id'], 'ENTRIESREAD', read)
  end
  return lost
end

-- Redis 7.0 neither replicates nor logs that count, so after a failover or a restart it is too low,
-- and a trim of finished entries would pass for a loss. SETID carries it.
local function persist_count(key, found)
  if not found['entries-read'] then return end
  redis.call('XGROUP', 'SETID', key, found.name, found['last-delivered-id'], 'ENTRIESREAD', found['entries-read'])
end

-- XINFO STREAM copies two entries, so it is worth avoiding. Queues and dead letters delete their own.
local function may_have_lost(key, found, list)
  if list or string.find(key, '}.*:dlq$') then return false end
  return not found.lag or found.lag >= redis.call('XLEN', key)
end
`;

/** Lua that returns the group, once it has recorded the entries that were trimmed before it read them. */
export const RECORD_LOSS: Fragment = {
  uses: [BASICS, POSITION],
  lua: `
local function check_position()
  local found = find_group(stream, group)
  if not found then error({ err = 'NOGROUP The group is gone.' }) end
  if may_have_lost(stream, found, list) then
    local count = recount(stream, found)
    if count > 0 then redis.call('HINCRBY', lost_counts, group, count) end
    lost = lost + count
  end
  return found
end
`,
};
