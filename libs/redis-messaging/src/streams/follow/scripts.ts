import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import { KEY_OF } from '../../store/lua/lines.js';
import { NEWEST_UP_TO, WALK } from '../../store/lua/walk.js';
import type { RawEntry } from '../../wire/fields.js';

const INFO = `
local stream = KEYS[1]
local info = { length = 0, ['entries-added'] = 0, ['last-generated-id'] = '0-0' }
if redis.call('EXISTS', stream) == 1 then info = by_name(redis.call('XINFO', 'STREAM', stream)) end
local last, added = info['last-generated-id'], info['entries-added']

-- The last id that retention removed, if its receipt was given and nothing else has gone since.
local function end_of_trim()
  local id, removed = string.match(KEYS[2] and redis.call('GET', KEYS[2]) or '', '^(%S+) (%d+)$')
  return tonumber(removed) == added - info.length and id or nil
end
`;

/**
 * Finds the end of a stream, which need not exist.
 *
 * Keys: stream. To look back, also the trim's receipt. Arguments: to look back, how many ms ago.
 * Result: the end now, and the last id at that earlier time.
 */
export const FIND_END: Script = new Script(`${READ_ONLY}${BASICS}${NEWEST_UP_TO}${INFO}
local cutoff = ARGV[1] and now() - ARGV[1]
if not cutoff or is_before(last, (cutoff + 1) .. '-0') then return { last, added, last } end
local entry = newest_up_to(stream, cutoff .. '-18446744073709551615', '-')
local id = entry and entry[1] or end_of_trim()
return { last, added, id and is_before(id, (cutoff + 1) .. '-0') and id or '0-0' }
`);

export type EndReply = [lastId: string, added: number, earlierId: string];

/**
 * Reads the entries after a cursor, in one step with the proof that none of them is gone.
 *
 * Keys: stream, and the trim's receipt if the cursor has no count. Arguments: the cursor's id, the
 * id after that, the cursor's count or '', the page's size in bytes, and the key to keep or ''.
 * Result: the end of the stream, then the entries unless some may be gone, then the id of the
 * next entry unless they reach the end.
 */
export const READ_PAGE: Script = new Script(`${READ_ONLY}${BASICS}${WALK}${KEY_OF}${INFO}
local after, from, count, room, key = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
if after == last then return { last, added, {} } end

-- Redis records the last id that XDEL took, but of a trim only how many entries have gone.
local function is_whole()
  if is_before(last, after) or is_before(after, info['max-deleted-entry-id']) then return false end
  if info['first-entry'] and not is_before(from, info['first-entry'][1]) then return true end
  return added - info.length == count or after == end_of_trim()
end
if not is_whole() then return { last, added } end

local entries = {}
local rest = walk(stream, from, '+', function(id, fields)
  if key ~= '' and key_of(fields) ~= key then return false end
  entries[#entries + 1] = { id, fields }
  for i = 1, #fields do room = room - #fields[i] end
  return room <= 0
end)
local following = rest and redis.call('XRANGE', stream, rest, '+', 'COUNT', 1)[1]
return { last, added, entries, following and following[1] or nil }
`);

export type PageReply = [lastId: string, added: number, entries?: RawEntry[], nextId?: string];
