import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';
import { FIRST_UNFINISHED } from '../lua/pending.js';
import { RECORD_LOSS } from '../lua/position.js';
import { RIVAL_NAME } from '../lua/rival-name.js';

/**
 * Makes the group unless it exists, in one of four ways:
 *
 * - `after`: after the given id.
 * - `new`: after the stream's last entry.
 * - `unset`: at the beginning, unless another group has finished entries over a day old.
 * - `restore`: after the given id, or at the beginning where the stream has started over below it.
 *
 * It refuses a name that would share keys with another stream or queue.
 *
 * Arguments: the way, an id. Result: a `CreateReply`.
 */
export const CREATE_GROUP: GroupScript = new GroupScript(
  [BASICS, RIVAL_NAME, RECORD_LOSS, FIRST_UNFINISHED],
  `
  local way, id = unpack(args)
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

  local first = info['first-entry'] and info['first-entry'][1]
  if way == 'unset' and first and is_before(first, (now() - 86400000) .. '-0') then
    for _, other in ipairs(groups_of(stream)) do
      local has_read = not is_before(other['last-delivered-id'], first)
      local holds_first = #redis.call('XPENDING', stream, other.name, first, first, 1) > 0
      if has_read and (not holds_first or (other['entries-read'] or 0) > other.pending) then
        return { 'has-history', other.name }
      end
    end
  end

  redis.call('UNLINK', heads, chains, spared)
  if way == 'restore' and is_before(info['last-generated-id'], id) then id = '0-0' end
  if way == 'new' then
    redis.call('XGROUP', 'CREATE', stream, group, '$', 'MKSTREAM', 'ENTRIESREAD', info['entries-added'])
  else
    redis.call('XGROUP', 'CREATE', stream, group, id, 'MKSTREAM')
  end
  check_position()
  return { 'made', first_unfinished(), now() }
`,
  'mostly-reads',
);

export type CreateReply =
  | [outcome: 'found' | 'made', firstUnfinished: string, time: string]
  | [outcome: 'wrong-type', key: string, type: string]
  | [outcome: 'name-clash', problem: string]
  | [outcome: 'has-history', otherGroup: string];
