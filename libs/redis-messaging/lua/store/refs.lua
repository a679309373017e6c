-- A group reads two streams: its source, and its own stream of the messages that were redriven or
-- woken. A ref names an entry in either stream. It is the entry's id, with the prefix 'r' for the
-- redriven stream.
local lists = require('lib.lists')
local keys = declare_keys('stream', 'redriven')

local refs = {}

local SOURCE = { key = keys.stream, mark = '' }
local REDRIVEN = { key = keys.redriven, mark = 'r' }
local MARK_BYTE = string.byte(REDRIVEN.mark)

function refs.of_redriven(entry_id)
  return REDRIVEN.mark .. entry_id
end

function refs.is_redriven(ref)
  return string.byte(ref) == MARK_BYTE
end

-- The ref's stream, and the entry's id there.
function refs.split(ref)
  if string.byte(ref) == MARK_BYTE then return keys.redriven, string.sub(ref, 2) end
  return keys.stream, ref
end

-- { id, fields }, or nil if the entry has been trimmed.
function refs.entry(ref)
  local key, id = refs.split(ref)
  return redis.call('XRANGE', key, id, id)[1]
end

-- The streams that exist now. Each has a `key`, and the `mark` that goes before its ids in a ref.
function refs.streams()
  return redis.call('EXISTS', keys.redriven) == 0 and { SOURCE } or { SOURCE, REDRIVEN }
end

-- Divides messages among the streams that have any. Each part has the stream's `key` and `mark`,
-- its `messages`, and the `ids` of their entries.
function refs.by_stream(messages)
  local all = lists.pluck(messages, 'ref')
  if #all > 0 and not string.find(table.concat(all), REDRIVEN.mark, 1, true) then
    return { { key = SOURCE.key, mark = SOURCE.mark, messages = messages, ids = all } }
  end
  local source = { key = SOURCE.key, mark = SOURCE.mark, messages = {}, ids = {} }
  local redriven = { key = REDRIVEN.key, mark = REDRIVEN.mark, messages = {}, ids = {} }
  for i = 1, #messages do
    local id, part = messages[i].ref, source
    if string.byte(id) == MARK_BYTE then
      id, part = string.sub(id, 2), redriven
    end
    local count = #part.ids + 1
    part.messages[count], part.ids[count] = messages[i], id
  end
  if #redriven.ids == 0 then return { #source.ids > 0 and source or nil } end
  return { redriven, #source.ids > 0 and source or nil }
end

return refs
