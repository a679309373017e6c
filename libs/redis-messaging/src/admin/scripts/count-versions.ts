import { ALLOW_OOM, ReadMostlyScript, type Script } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript, luaOf } from '../../store/legacy-script.js';
import { CONSUMER_NAMES, RETRYING } from '../../store/lua/consumer-names.js';
import { STEPS } from '../../store/lua/history.js';
import { LETTER_VERSIONS, VERSION_MARK } from '../../store/lua/versions.js';

/** It expires only so that a stream which another program deletes leaves nothing for good. */
const TALLY_LIFE_MS = 30 * 86_400_000;

/**
 * Stores the versions of a page of new dead letters. That only saves work, so a server that refuses writes is no error.
 *
 * Keys: dead letters, their versions. Result: 1 if there are more to store.
 */
export const TALLY_LETTERS: Script = new ReadMostlyScript(`${ALLOW_OOM}
local dlq, dlq_versions = unpack(KEYS)${luaOf([LETTER_VERSIONS])}
local tally, has_changed, rest = tally_letters()
if not has_changed or type(redis.pcall('DEL', dlq_versions)) == 'table' then return 0 end
for field, value in pairs(tally) do redis.call('HSET', dlq_versions, field, value) end
redis.call('PEXPIRE', dlq_versions, '${TALLY_LIFE_MS}')
return rest and 1 or 0
`);

/**
 * Counts a group's unfinished messages that have begun, and its letters with steps, by version. It is one
 * step, so no message can slip between two places. It reads a bounded number of journals, and counts
 * each message that it has not read under every version that it has come across, and under 1.
 *
 * Result: a `VersionsReply`.
 */
export const COUNT_VERSIONS: GroupScript = legacyScript(
  [CONSUMER_NAMES, STEPS, LETTER_VERSIONS],
  `
  if not find_group(stream, group) then return { {}, 0, 0 } end
  local counts, unread = { 0 }, 0
  local function add(version, count) counts[version] = (counts[version] or 0) + count end

  local tally, _, has_more_letters = tally_letters()
  local letters_left = tonumber(redis.call('HGET', dlq_counts, group) or 0)
  for field, count in pairs(tally) do
    local version, owner = string.match(field, '^(%d+) (.*)')
    if owner == group then letters_left = letters_left - count end
    if owner == group and version ~= '0' and tonumber(count) > 0 then add(tonumber(version), count) end
  end
  if has_more_letters then unread = math.max(letters_left, 0) end

  local unmarked, from = redis.call('HLEN', suspended), '[${VERSION_MARK}'
  while true do
    local member = redis.call('ZRANGE', waiters, from, '(${VERSION_MARK}:', 'BYLEX', 'LIMIT', 0, 1)[1]
    if not member then break end
    local mark, version = string.match(member, '^(%[0,(%d+)%])')
    local count = redis.call('ZLEXCOUNT', waiters, '[' .. mark, '(' .. mark .. ':')
    add(tonumber(version), count)
    unmarked, from = unmarked - count, '[' .. mark .. ':'
  end
  add(1, math.max(unmarked, 0))

  -- Those that hold running or retrying messages go first, since few of the others have begun.
  local holders, newest = {}, 1
  for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
    local holder = by_name(flat)
    holder.version = not is_reserved(holder.name) and version_of_consumer(holder.name) or nil
    if holder.version then add(holder.version, 0) end
    if holder.version and holder.idle <= lease_of(holder.name, 0) then newest = math.max(newest, holder.version) end
    table.insert(holders, (holder.version or holder.name == '${RETRYING}') and 1 or #holders + 1, holder)
  end

  local fields_left, stranded, needed = redis.call('HLEN', history), 0, 0
  -- As versionOf decides it. The last argument is for a message that has never run.
  local function count_active(ref, earlier_steps, otherwise)
    local steps, extra_fields = steps_of(ref)
    local has_run = redis.call('HEXISTS', history, ref)
    fields_left = fields_left - has_run - (steps ~= '' and 1 or 0) - (extra_fields > 0 and extra_fields + 1 or 0)
    budget = budget - 0.5 - #steps / 8192
    steps = earlier_steps .. steps
    local stored = version_of(steps)
    local version = stored or number_in(steps, 'tried') or has_run == 1 and 1 or otherwise
    if version then add(version, 1) end
    if stored and stored > newest then stranded, needed = stranded + 1, math.max(needed, stored) end
  end

  -- With one version, the unread messages can only be of that one, so fewer are read.
  local function allowance() return table.maxn(counts) > 1 and 1 or 0.05 end
  budget, unread = 750 * allowance(), unread + redis.call('XLEN', redriven)
  walk(redriven, '-', '+', function(id, fields)
    count_active('r' .. id, (recorded(fields, 'steps')), 1)
    unread = unread - 1
  end)

  -- Of the pending messages that are left, only as many as the history has fields left can have run.
  local pending_left, held_left = 0, {}
  budget = 500 * allowance()
  for _, holder in ipairs(holders) do
    local left = holder.pending
    if left > 0 and fields_left > 0 and budget > 0 then
      for _, row in ipairs(redis.call('XPENDING', stream, group, '-', '+', math.ceil(budget * 2), holder.name)) do
        if fields_left <= 0 or budget <= 0 then break end
        count_active(row[1], '', holder.version)
        left = left - 1
      end
    end
    pending_left = pending_left + left
    if holder.version then held_left[holder.version] = (held_left[holder.version] or 0) + left end
  end

  local flat = {}
  for version, count in pairs(counts) do
    count = count + unread + math.min(pending_left, math.max(fields_left, 0) + (held_left[version] or 0))
    if count > 0 then flat[#flat + 1], flat[#flat + 2] = version, count end
  end
  return { flat, stranded, needed }
`,
  'reads',
);

export type VersionsReply = [
  /** Versions and counts in turn. */
  counts: number[],
  /** Messages that could run, but for a version above that of every live consumer. */
  stranded: number,
  /** The highest version among those. */
  needed: number,
];
