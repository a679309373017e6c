import { ALLOW_OOM, BASICS, Script } from '../redis/script.js';
import { luaOf } from '../store/legacy-script.js';
import { QUEUED, WAITING } from '../store/lua/consumer-names.js';
import { KEY_OF } from '../store/lua/lines.js';
import { POSITION } from '../store/lua/position.js';
import { UNSETTLED } from '../store/lua/unsettled.js';
import { LETTER_VERSIONS } from '../store/lua/versions.js';
import type { StreamKeys } from '../wire/keys.js';

/** It expires only so that a stream which another program deletes leaves nothing for good. */
const RECEIPT_LIFE_MS = 365 * 86_400_000;

/**
 * A string with the last id that retention removed from a stream, and how many entries had gone by
 * then. Redis records only the count, so a follower needs this to tell a trim from a gap.
 */
export function trimReceiptOf(keys: StreamKeys): string {
  return keys.receipt('trim');
}

/**
 * Applies a retention policy, and removes nothing that an existing group has yet to finish. It spares
 * the letters that hold a key or are unsettled, and goes on after the last of those, so it reads each once.
 *
 * Keys: stream, dead letters, their counts, holds, keeps and versions, the trim's receipt, and the prefix of the groups' late lines.
 * Arguments: maxAge, maxLength, deadLetterMaxAge, each '' for no limit.
 * Result: the entries and dead letters that remain, 1 where there may be more to remove now, and
 * the group and the key of a message that waits in line and has long held up its stream.
 */
export const TRIM: Script = new Script(`${ALLOW_OOM}
local stream, dlq, dlq_counts, dlq_holds, dlq_keeps, dlq_versions, receipt, late_lines_prefix = unpack(KEYS)
${luaOf([BASICS, UNSETTLED, LETTER_VERSIONS, POSITION, KEY_OF])}
local max_age, max_length, letter_age = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

local function id_after(id)
  local time, sequence = string.match(id, '(%d+)-(%d+)')
  -- Where Lua can't add exactly, the id itself will do: that only keeps one more entry.
  if #sequence > 13 then return id end
  return time .. '-' .. (sequence + 1)
end

-- The first id that must stay: that of the oldest unfinished entry, or \`keep\` if that is earlier.
local in_line
local function first_to_keep(key, keep)
  for _, group in ipairs(groups_of(key)) do
    local unfinished = id_after(group['last-delivered-id'])
    if group.pending > 0 then
      local oldest, holder = unpack(redis.call('XPENDING', key, group.name, '-', '+', 1)[1])
      local is_in_line = holder == '${QUEUED}' or redis.call('XPENDING', key, group.name, '-', '+', 1, '${WAITING}')[1]
      if is_in_line and key == stream and (not in_line or is_before(oldest, in_line[2])) then in_line = { group.name, oldest } end
      if is_before(oldest, unfinished) then unfinished = oldest end
    end
    if not keep or is_before(unfinished, keep) then keep = unfinished end
  end
  return keep
end

local function id_at_age(age)
  return math.max(now() - age, 0) .. '-0'
end

-- Removes up to \`most\` entries before \`keep\`: whole blocks while it can, then the rest singly.
-- The last one always goes singly, since XTRIM doesn't say which ids it removed.
local function remove(key, keep, most)
  if not keep or most <= 0 or is_before(keep, '0-2') then return end
  -- Asked for what lies before a stream's first entry, XREVRANGE would walk through all of it.
  if not redis.call('XRANGE', key, '-', '(' .. keep, 'COUNT', 1)[1] then return end
  local last = redis.call('XREVRANGE', key, '(' .. keep, '-', 'COUNT', 1)[1][1]
  if most > 1 and redis.call('XTRIM', key, 'MINID', '~', last, 'LIMIT', math.min(most - 1, 1000)) > 0 then
    budget = 0
    return
  end
  local count = 0
  walk(key, '-', '(' .. keep, function(id)
    count, last = count + 1, id
    return count == most
  end)
  redis.call('XTRIM', key, 'MAXLEN', redis.call('XLEN', key) - count)
  local info = by_name(redis.call('XINFO', 'STREAM', key))
  redis.call('SET', receipt, string.format('%s %d', last, info['entries-added'] - info.length), 'PX', '${RECEIPT_LIFE_MS}')
end

if letter_age then
  local keep = first_to_keep(dlq, id_at_age(letter_age))
  local from = redis.call('HGET', dlq_keeps, 'passed')
  if not is_before(keep, '0-2') then
    walk(dlq, from and '(' .. from or '-', '(' .. keep, function(id, fields)
      -- A letter of format 2 was not noted when it was written.
      if unsettled_letter(fields) then redis.call('HSET', dlq_keeps, id, (recorded(fields, 'id'))) end
      if redis.call('HEXISTS', dlq_keeps, id) == 1 then return not redis.call('HSET', dlq_keeps, 'passed', id) end
      local group = recorded(fields, 'group')
      untally(id)
      redis.call('XDEL', dlq, id)
      redis.call('HDEL', dlq_holds, id)
      redis.call('HDEL', late_lines_prefix .. group, (recorded(fields, 'id')))
      if redis.call('HINCRBY', dlq_counts, group, -1) <= 0 then redis.call('HDEL', dlq_counts, group) end
    end)
  end
  if redis.call('XLEN', dlq) == 0 and #groups_of(dlq) == 0 then redis.call('DEL', dlq, dlq_counts, dlq_keeps, dlq_versions) end
end
-- A process that only pushes to a queue knows it by the name of its list.
if redis.call('TYPE', stream).ok ~= 'stream' then return { 0, redis.call('XLEN', dlq), budget <= 0 and 1 or 0 } end
local length = redis.call('XLEN', stream)
if max_age then remove(stream, first_to_keep(stream, id_at_age(max_age)), math.huge) end
if max_length then remove(stream, first_to_keep(stream), redis.call('XLEN', stream) - max_length) end
-- Every group had read what went just now, so none may later take it for lost.
if redis.call('XLEN', stream) < length then
  for _, found in ipairs(groups_of(stream)) do
    persist_count(stream, found)
    if may_have_lost(stream, found) then recount(stream, found) end
  end
end
local is_over = max_age or max_length and redis.call('XLEN', stream) > max_length
local held_up_by = is_over and in_line and is_before(in_line[2], id_at_age(max_age or 60000)) and redis.call('XRANGE', stream, in_line[2], in_line[2])[1]
return { redis.call('XLEN', stream), letter_age and redis.call('XLEN', dlq) or 0, budget <= 0 and 1 or 0, held_up_by and { in_line[1], key_of(held_up_by[2]) or '' } }
`);

export type TrimReply = [
  length: number,
  deadLetters: number,
  hasMore: 0 | 1,
  heldUpBy?: [group: string, key: string] | null,
];
