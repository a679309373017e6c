import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import { KEY_OF } from '../../store/lua/lines.js';
import { NEWEST_UP_TO, SCAN_HASH, WALK } from '../../store/lua/walk.js';
import { JOB } from '../../wire/entry.js';
import { Fields } from '../../wire/fields.js';

const LARGEST_SEARCHED = 256 * 2 ** 10;

/** What a search looks for. An entry matches where it has the `id` and the `key`, and where it has any of the `texts` or has `orKey`. */
export interface Criteria {
  readonly id?: string | undefined;
  readonly key?: string | undefined;
  readonly orKey?: string | undefined;
  /** In lower case, as far as they are ASCII. */
  readonly texts?: readonly string[] | undefined;
  /** The range of ids. */
  readonly first: string;
  readonly last: string;
}

/**
 * A script that searches a page of one key. A copy of an entry that is still in the stream is left
 * out, since the stream's own search finds it.
 *
 * Keys: the one to search, stream. Arguments: the cursor ('' at first), the most matches, `Criteria` as JSON.
 * Result: a `SearchReply`.
 */
function searchScript(page: string): Script {
  return new Script(`${READ_ONLY}${BASICS}${WALK}${SCAN_HASH}${NEWEST_UP_TO}${KEY_OF}
local searched, stream = unpack(KEYS)
local cursor, room, wanted = ARGV[1], tonumber(ARGV[2]), cjson.decode(ARGV[3])
local seen, matches = 0, {}
local function is_payload(name)
  return string.byte(name) ~= 95 or name == '_payload' or name == '${JOB}' or name == '_dlq.packed'
end
-- Searching a large value would hold Redis, so that is left to the caller.
local unsearched
local function has_text(fields)
  for i = 1, #fields, 2 do
    local size = is_payload(fields[i]) and #fields[i + 1] or 0
    if size > ${LARGEST_SEARCHED} then
      unsearched[#unsearched + 1] = i
    elseif size > 0 then
      local value = string.lower(fields[i + 1])
      budget = budget - size * #wanted.texts / 4096
      for _, text in ipairs(wanted.texts) do
        if string.find(value, text, 1, true) then
          unsearched = {}
          return true
        end
      end
    end
  end
  return #unsearched > 0
end
local function keep(id, fields)
  matches[#matches + 1] = { id, fields, unsearched }
end
local function is_match(id, fields, alias)
  seen, unsearched = seen + 1, {}
  local key = (wanted.key or wanted.orKey) and key_of(fields)
  if wanted.id and id ~= wanted.id or wanted.key and key ~= wanted.key and alias ~= wanted.key then return false end
  return not wanted.texts or wanted.orKey and (key == wanted.orKey or alias == wanted.orKey or id == wanted.orKey) or has_text(fields)
end
local function look_at_copy(id, fields)
  if not is_match(id, fields) or not string.find(id, '^%d+-%d+$') or is_before(id, wanted.first) or is_before(wanted.last, id) then return end
  if #redis.call('XRANGE', stream, id, id) == 0 then keep(id, fields) end
end
local function search_hash(visit)
  cursor = scan_hash(searched, cursor, visit, function() return #matches >= room end)
end
${page}
return { cursor, seen, matches }
`);
}

export type SearchReply = [cursor: string | null, seen: number, matches: Candidate[]];

/** With `unsearched` values, given by their index among the fields, it matches only if one of those has a text. */
export type Candidate = [id: string, fields: Fields, unsearched: number[]];

/** Newest first. */
export const SEARCH_ENTRIES: Script = searchScript(`
cursor = cursor == '' and wanted.last or cursor
while cursor and budget > 0 and #matches < room do
  local entry = newest_up_to(searched, cursor, wanted.first)
  cursor = entry and entry[1] ~= wanted.first and '(' .. entry[1] or false
  spend(entry and entry[2])
  if entry and is_match(entry[1], entry[2]) then keep(entry[1], entry[2]) end
end`);

/** For dead letters and redriven messages, neither of which is older than its message. */
export const SEARCH_LETTERS: Script = searchScript(`
cursor = walk(searched, cursor == '' and string.match(wanted.first, '^%d+') or cursor, '+', function(_, fields)
  look_at_copy((recorded(fields, 'id')), fields)
  return #matches >= room
end)`);

export const SEARCH_SUSPENDED: Script = searchScript(`
search_hash(function(id, packed) look_at_copy(id, cmsgpack.unpack(packed).fields) end)`);

/** A repeat's name and a `debounceKey` count as keys. */
export const SEARCH_SCHEDULED: Script = searchScript(`
search_hash(function(id, packed)
  if string.find(id, ':', 1, true) then return end
  local fields, _, timing = cmsgpack.unpack(packed)
  if is_match(id, fields, timing and string.match(timing.name, ':(.*)')) then keep(id, fields) end
end)`);

/** From the newest job on. A job that is pushed meanwhile shifts the others, so one may be seen twice, and none is missed. */
export const SEARCH_LIST: Script = searchScript(`
local index = tonumber(cursor) or 0
repeat
  local jobs = redis.call('LRANGE', searched, index, index + 9)
  for _, job in ipairs(jobs) do
    spend({ job })
    if is_match('', { '${JOB}', job }) then keep('', { '${JOB}', job }) end
  end
  -- Each call walks the list up to its index.
  index, budget = index + #jobs, budget - index / 20000
  cursor = #jobs == 10 and tostring(index)
until not cursor or budget <= 0 or #matches >= room`);
