#!lua flags=no-writes
-- Searches a page of one key. A copy of an entry that is still in the stream is left out, since the
-- stream's own search finds it.
--
-- Keys: the key to search, stream.
-- Arguments: that key's `SearchForm`, a cursor ('' at first), the most matches, `Criteria` as JSON.
-- Result: a `SearchReply`.
local budget = require('lib.budget')
local entries = require('wire.entries')
local ids = require('lib.ids')
local letters = require('wire.letters')
local schedules = require('wire.schedules')
local walk = require('lib.walk')

-- Searching a larger value would block Redis, so the caller searches it. The caller also searches
-- encrypted values.
local MAX_SEARCHED_BYTES = 256 * 1024
local ENCRYPTED = '\1enc:'
local LIST_PAGE = 10
local PAYLOADS = { _payload = true, [entries.QUEUE_JOB] = true, ['_dlq.packed'] = true }

local searched, stream = unpack(KEYS)
local room, wanted = tonumber(ARGV[3]), cjson.decode(ARGV[4])
local seen, matches = 0, {}

local function is_full()
  return #matches >= room
end

-- The dashboard shows flat fields as a JSON object, so a copied text may include a field's name.
local function has_text(name, value)
  local lower = string.lower(value)
  budget.spend_bytes(2 * #value * #wanted.texts)
  for _, text in ipairs(wanted.texts) do
    if string.find(lower, text, 1, true) then return true end
    local member = not PAYLOADS[name]
      and string.find(text, '":', 1, true)
      and '"' .. string.lower(name) .. '":"' .. lower .. '"'
    if member and string.find(member, text, 1, true) then return true end
  end
end

-- Returns nil if no payload has a text. Otherwise it returns the indexes of the values that the
-- caller has yet to search, which are none if the text was found here.
local function match_texts(fields)
  if #wanted.texts == 0 then return nil end
  local unsearched = {}
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    local size = (string.sub(name, 1, 1) ~= '_' or PAYLOADS[name]) and #value or 0
    if size > MAX_SEARCHED_BYTES or size > 0 and string.sub(value, 1, #ENCRYPTED) == ENCRYPTED then
      unsearched[#unsearched + 1] = i
    elseif size > 0 and has_text(name, value) then
      return {}
    end
  end
  return #unsearched > 0 and unsearched or nil
end

-- Checks an entry against the id, key and texts, and returns a result like that of `match_texts`.
-- `alias` counts as a second key.
local function match(id, fields, alias)
  seen = seen + 1
  local key, or_key = (wanted.key or wanted.orKey) and entries.key_of(fields), wanted.orKey
  if wanted.id and id ~= wanted.id then return nil end
  if wanted.key and key ~= wanted.key and alias ~= wanted.key then return nil end
  if not wanted.texts or or_key and (key == or_key or alias == or_key or id == or_key) then
    return {}
  end
  return match_texts(fields)
end

local function look_at(id, fields, alias)
  local unsearched = match(id, fields, alias)
  if unsearched then matches[#matches + 1] = { id, fields, unsearched } end
end

local function look_at_copy(id, fields)
  local unsearched = match(id, fields)
  if not unsearched or not string.find(id, '^%d+-%d+$') then return end
  if ids.is_before(id, wanted.first) or ids.is_before(wanted.last, id) then return end
  if #redis.call('XRANGE', stream, id, id) > 0 then return end
  matches[#matches + 1] = { id, fields, unsearched }
end

-- Each takes a cursor, and returns the next, or false at the end.
local SEARCHES = {}

-- Newest first.
function SEARCHES.entries(cursor)
  cursor = cursor == '' and wanted.last or cursor
  while cursor and budget.is_left() and not is_full() do
    local id, fields = unpack(walk.newest_up_to(searched, cursor, wanted.first) or {})
    cursor = id and id ~= wanted.first and '(' .. id or false
    budget.spend(fields)
    if id then look_at(id, fields) end
  end
  return cursor
end

-- A dead letter or a resumed copy is never older than its message, so the search can start at the
-- first time of the range.
function SEARCHES.letters(cursor)
  local from = cursor == '' and string.match(wanted.first, '^%d+') or cursor
  return walk.stream(searched, from, '+', function(_, fields)
    look_at_copy(letters.get(fields, 'id'), fields)
    return is_full()
  end)
end

-- A hash has each message under its id.
local function walk_hash(cursor, visit)
  if not wanted.id then return walk.hash(searched, cursor, visit, is_full) end
  local packed = redis.call('HGET', searched, wanted.id)
  if packed then visit(wanted.id, packed) end
  return false
end

function SEARCHES.suspended(cursor)
  return walk_hash(cursor, function(id, packed)
    look_at_copy(id, cmsgpack.unpack(packed).fields)
  end)
end

-- A repeat's name, a `debounceKey` and an own id count as keys.
function SEARCHES.scheduled(cursor)
  return walk_hash(cursor, function(id, packed)
    if not schedules.is_entry(id) then return end
    local fields, _, timing = cmsgpack.unpack(packed)
    look_at(id, fields, timing and string.match(timing.name, ':(.*)'))
  end)
end

-- Newest first. A job that is pushed meanwhile shifts the others, so a job may be seen twice, but
-- none is missed.
function SEARCHES.list(cursor)
  local index = tonumber(cursor) or 0
  repeat
    local jobs = redis.call('LRANGE', searched, index, index + LIST_PAGE - 1)
    for _, job in ipairs(jobs) do
      budget.spend({ job })
      look_at('', { entries.QUEUE_JOB, job })
    end
    -- Each LRANGE walks the list up to its index.
    budget.spend_bytes(index * 0.4)
    index = index + #jobs
    if #jobs < LIST_PAGE then return false end
  until not budget.is_left() or is_full()
  return tostring(index)
end

local cursor = SEARCHES[ARGV[1]](ARGV[2])
return { cursor, seen, matches }
