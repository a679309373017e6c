-- The journals of messages that have an entry. Each is in the field `steps:<ref>`, beside the
-- message's attempts. A field can only be rewritten whole, so once that one is long, each further
-- write gets a field `steps:<ref>:<n>`, and `steps:<ref>:count` says how many there are.
local flat = require('lib.flat')
local lists = require('lib.lists')
local keys = declare_keys('attempts')

local journals = {}

local LONG_BYTES = 4096

-- What `journals.add` has gathered: the fields in order, and the text for each.
local unwritten, texts = {}, {}

local function count_fields(fields)
  local names = {}
  for i, field in ipairs(fields) do
    names[i] = field .. ':count'
  end
  return names
end

-- Adds lines at the next `journals.flush`.
function journals.add(ref, lines)
  local field = 'steps:' .. ref
  if not texts[field] then unwritten[#unwritten + 1] = field end
  texts[field] = (texts[field] or '') .. lines
end

function journals.flush()
  local values, whole = {}, {}
  local function add_part(field, number)
    flat.append(values, field .. ':' .. number, texts[field])
    flat.append(values, field .. ':count', number)
  end
  for i, count in ipairs(lists.call('HMGET', keys.attempts, count_fields(unwritten))) do
    if count and redis.call('HSTRLEN', keys.attempts, unwritten[i]) >= LONG_BYTES then
      add_part(unwritten[i], count + 1)
    else
      -- Format 1 could delete a journal and leave its count.
      if count then redis.call('HDEL', keys.attempts, unwritten[i] .. ':count') end
      whole[#whole + 1] = unwritten[i]
    end
  end
  for i, text in ipairs(lists.call('HMGET', keys.attempts, whole)) do
    if text and #text >= LONG_BYTES then
      add_part(whole[i], 1)
    else
      flat.append(values, whole[i], (text or '') .. texts[whole[i]])
    end
  end
  lists.call('HSET', keys.attempts, values)
  unwritten, texts = {}, {}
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
  if #unwritten > 0 then journals.flush() end
  local fields = lists.pluck(messages, 'ref', 'steps:')
  local found = lists.call('HMGET', keys.attempts, fields)
  for i, text in ipairs(found) do
    found[i] = text and #text >= LONG_BYTES and with_parts(fields[i], text) or text or ''
  end
  return found
end

function journals.delete(messages)
  local fields = lists.pluck(messages, 'ref', 'steps:')
  for i, count in ipairs(lists.call('HMGET', keys.attempts, count_fields(fields))) do
    for n = 1, tonumber(count or 0) do
      redis.call('HDEL', keys.attempts, fields[i] .. ':' .. n)
    end
    if count then redis.call('HDEL', keys.attempts, fields[i] .. ':count') end
  end
  lists.call('HDEL', keys.attempts, fields)
end

function journals.replace(message, text)
  journals.delete({ message })
  redis.call('HSET', keys.attempts, 'steps:' .. message.ref, text)
end

return journals
