import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { CONSUMER_NAMES, LIVE_CONSUMER } from '../lua/consumer-names.js';
import { FIRST_UNFINISHED } from '../lua/pending.js';
import { RECORD_LOSS } from '../lua/position.js';
import { RIVAL_NAME } from '../lua/rival-name.js';
import { SPARED } from '../lua/spared.js';

/** No id that Redis takes from its clock is below this. Ids that a program numbers itself may be used again. */
export const EARLIEST_CLOCK = 1e12;

/** Lua that finds a group whose history a new group would run again. It returns the name and a `HistoryKind`. */
const FIND_HISTORY = `
local function find_history(first, siblings)
  local is_old = is_before(first, (now() - 86400000) .. '-0')
  for _, other in ipairs(groups_of(stream)) do
    local has_read = not is_before(other['last-delivered-id'], first)
    local holds_first = #redis.call('XPENDING', stream, other.name, first, first, 1) > 0
    if has_read and (not holds_first or (other['entries-read'] or 0) > other.pending) then
      if is_old then return other.name, 'old' end
      if not siblings[other.name] and not has_live_consumer(other.name, lease_of(me)) then return other.name, 'idle' end
    end
  end
  for name, position in pairs(by_name(redis.call('HGETALL', removed_groups))) do
    if not siblings[name] and not is_before(position, first) then return name, 'removed' end
  end
end
`;

/**
 * Makes the group unless it exists, in one of four ways:
 *
 * - `after`: after the given id.
 * - `new`: after the stream's last entry.
 * - `unset`: at the beginning, unless the stream has history that `find_history` finds.
 * - `restore`: after the given id, or at the beginning where the stream has started over below it.
 *
 * A group that was removed never starts before the last id that it had read. A name that would share
 * keys with another stream or queue is refused.
 *
 * Arguments: the way, an id, then the names of the stream's groups in the caller's app. Result: a `CreateReply`.
 */
export const CREATE_GROUP: GroupScript = new GroupScript(
  [
    BASICS,
    CONSUMER_NAMES,
    LIVE_CONSUMER,
    RIVAL_NAME,
    RECORD_LOSS,
    FIRST_UNFINISHED,
    SPARED,
    FIND_HISTORY,
  ],
  `
  local way, id, siblings = args[1], args[2], {}
  for i = 3, #args do siblings[args[i]] = args[i] ~= group end
  local types = { [stream] = 'stream', [redriven] = 'stream', [dlq] = 'stream', [retries] = 'zset', [history] = 'hash', [dlq_counts] = 'hash', [heads] = 'hash', [chains] = 'hash', [paused] = 'string' }
  if list then types[list] = 'list' end
  for key, wanted in pairs(types) do
    local found = redis.call('TYPE', key).ok
    if found ~= 'none' and found ~= wanted then return { 'wrong-type', key, found } end
  end

  local own, exists = list or stream, find_group(stream, group)
  local rival, twin = rival_of(own, list, false), twin_of(own)
  -- Other programs may have made both streams. Then the first to have a group keeps the helper keys.
  if twin and type_of(twin) == 'stream' then
    if find_group(twin, group) or not exists and #groups_of(twin) > 0 then rival = twin end
  end
  if list and not exists and (#groups_of(stream) > 0 or is_foreign(stream, '_queue.job')) then
    rival = rival or stream
  end
  if not exists and is_foreign(dlq, '_dlq.id') then rival = dlq end
  if is_foreign(redriven, '_dlq.id') then rival = redriven end
  if rival then return { 'name-clash', name_clash(own, rival) } end

  if exists then return { 'found', first_unfinished(), now() } end

  local info = { ['last-generated-id'] = '0-0', ['entries-added'] = 0 }
  if redis.call('EXISTS', stream) == 1 then info = by_name(redis.call('XINFO', 'STREAM', stream)) end

  if way == 'restore' and is_before(info['last-generated-id'], id) then id = '0-0' end

  local removed_at, last_id = redis.call('HGET', removed_groups, group), info['last-generated-id']
  local comes_back = removed_at and not is_before(last_id, removed_at) and not is_before(last_id, '${EARLIEST_CLOCK}-0')
  local resumes = comes_back and way ~= 'new' and is_before(id, removed_at)
  if resumes then
    id = removed_at
  elseif way == 'unset' and info['first-entry'] then
    local other, kind = find_history(info['first-entry'][1], siblings)
    if other then return { 'has-history', other, kind } end
  end

  redis.call('UNLINK', heads, chains, bulk_reads)
  if comes_back then persist_spared() else redis.call('UNLINK', spared) end
  redis.call('HDEL', removed_groups, group)
  if way == 'new' then
    redis.call('XGROUP', 'CREATE', stream, group, '$', 'MKSTREAM', 'ENTRIESREAD', info['entries-added'])
  else
    redis.call('XGROUP', 'CREATE', stream, group, id, 'MKSTREAM')
  end
  check_position()
  return { resumes and 'resumed' or 'made', first_unfinished(), now() }
`,
  'mostly-reads',
);

/** `'resumed'` means that a removed group was made again where it had stopped. */
export type Creation = 'found' | 'made' | 'resumed';
/** Why another group's history counts: it is over a day old, or that group has no consumer, or was removed. */
export type HistoryKind = 'old' | 'idle' | 'removed';

export type CreateReply =
  | [outcome: Creation, firstUnfinished: string, time: string]
  | [outcome: 'wrong-type', key: string, type: string]
  | [outcome: 'name-clash', problem: string]
  | [outcome: 'has-history', otherGroup: string, kind: HistoryKind];
