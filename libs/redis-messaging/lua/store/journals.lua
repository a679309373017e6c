-- The journals of messages that have an entry. Each is in the field `steps:<ref>` of the attempts
-- hash. Appending to a field rewrites all of it, so that field holds only the first 4 KB. Each
-- later write gets its own field `steps:<ref>:<n>`, and `steps:<ref>:count` counts those fields.
local budget = require('lib.budget')
local lists = require('lib.lists')
local keys = declare_keys('attempts')

local journals = {}

local FIRST_BYTES = 4096

-- What `journals.add` has gathered: the refs and their fields in order, and the lines for each ref.
local refs, fields, added = {}, {}, {}

-- Adds lines at the next `journals.flush`.
function journals.add(ref, lines)
  if added[ref] then
    added[ref] = added[ref] .. lines
  else
    local count = #refs + 1
    refs[count], fields[count], added[ref] = ref, 'steps:' .. ref, lines
  end
end

-- Returns the field and the value that add lines to a journal whose first field has `text`.
local function append(field, text, lines)
  if #text + #lines < FIRST_BYTES then return field, text .. lines end
  if #text < FIRST_BYTES then
    local whole = text .. lines
    redis.call(
      'HSET',
      keys.attempts,
      field,
      string.sub(whole, 1, FIRST_BYTES),
      field .. ':count',
      0
    )
    lines = string.sub(whole, FIRST_BYTES + 1)
  end
  return field .. ':' .. redis.call('HINCRBY', keys.attempts, field .. ':count', 1), lines
end

-- Writes the buffered lines. `may_start`, if given, is called with the refs that have no journal
-- yet, and returns the set of refs that may start a journal. Lines for the other new refs are
-- dropped.
function journals.flush(may_start)
  local texts, values, count, allowed = lists.call('HMGET', keys.attempts, fields), {}, 0, nil
  if may_start then
    local new = {}
    for i, text in ipairs(texts) do
      if not text then new[#new + 1] = refs[i] end
    end
    allowed = may_start(new)
  end
  for i, text in ipairs(texts) do
    if text or not allowed or allowed[refs[i]] then
      values[count + 1], values[count + 2] = append(fields[i], text or '', added[refs[i]])
      count = count + 2
    end
  end
  lists.call('HSET', keys.attempts, values)
  refs, fields, added = {}, {}, {}
end

local function with_parts(field, text)
  local parts = { text }
  for n = 1, tonumber(redis.call('HGET', keys.attempts, field .. ':count') or 0) do
    parts[n + 1] = redis.call('HGET', keys.attempts, field .. ':' .. n) or ''
  end
  return table.concat(parts)
end

-- The text of each message's journal.
function journals.read(messages)
  if #refs > 0 then journals.flush() end
  local names = lists.pluck(messages, 'ref', 'steps:')
  local texts = lists.call('HMGET', keys.attempts, names)
  for i, text in ipairs(texts) do
    texts[i] = text and #text >= FIRST_BYTES and with_parts(names[i], text) or text or ''
  end
  return texts
end

local may_exist

-- False if no message of the group has a journal or attempts. Cached for the script call.
function journals.may_exist()
  if may_exist == nil then may_exist = redis.call('EXISTS', keys.attempts) == 1 end
  return may_exist
end

-- Sets each message's `lines` to the journal that is stored under its ref. A journal may be far
-- larger than an entry, so it counts against the budget.
function journals.attach(messages)
  if #messages == 0 or not journals.may_exist() then return end
  for i, text in ipairs(journals.read(messages)) do
    messages[i].lines = text
    budget.spend_bytes(#text)
  end
end

-- How many fields of the hash a journal with this text takes.
function journals.count_fields(ref, text)
  if #text < FIRST_BYTES then return text == '' and 0 or 1 end
  local parts = redis.call('HGET', keys.attempts, 'steps:' .. ref .. ':count')
  return parts and parts + 2 or 1
end

function journals.delete(messages)
  local names, counts = lists.pluck(messages, 'ref', 'steps:'), {}
  if redis.call('HDEL', keys.attempts, unpack(names)) == 0 then return end
  for i, name in ipairs(names) do
    counts[i] = name .. ':count'
  end
  for i, count in ipairs(redis.call('HMGET', keys.attempts, unpack(counts))) do
    if count then
      for n = 1, tonumber(count) do
        redis.call('HDEL', keys.attempts, names[i] .. ':' .. n)
      end
      redis.call('HDEL', keys.attempts, counts[i])
    end
  end
end

function journals.replace(message, text)
  journals.delete({ message })
  journals.add(message.ref, text)
end

return journals
