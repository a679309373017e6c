-- The index of the messages that have left their entry in the source stream. It maps a message's
-- id to its place, and a ref in the redriven stream back to its message's id.
--
-- A place is that ref, `moved.SUSPENDED`, or `moved.in_letter` if a dead letter blocks a key.
local flat = require('lib.flat')
local lists = require('lib.lists')
local refs = require('store.refs')
local keys = declare_keys('moved')

local moved = {}

moved.SUSPENDED = ''

function moved.in_letter(letter_id)
  return 'd' .. letter_id
end

-- The dead letter's id if the place is a dead letter, and otherwise nil.
function moved.letter_at(place)
  return string.match(place or '', '^d(.*)')
end

function moved.is_empty()
  return redis.call('EXISTS', keys.moved) == 0
end

function moved.place_of(id)
  return redis.call('HGET', keys.moved, id)
end

-- The place of each message, or false.
function moved.places_of(messages)
  return lists.call('HMGET', keys.moved, lists.pluck(messages, 'id'))
end

-- Stores where the messages now are. `places[i]` is the place of `messages[i]`.
function moved.set(messages, places)
  local values = {}
  for i, message in ipairs(messages) do
    flat.append(values, message.id, places[i])
    if refs.is_redriven(places[i]) then flat.append(values, places[i], message.id) end
  end
  lists.call('HSET', keys.moved, values)
end

-- Removes these places from the index. A message that has since moved on keeps its newer place.
function moved.forget(messages, places)
  local current, fields = moved.places_of(messages), {}
  for i, message in ipairs(messages) do
    if current[i] == places[i] then fields[#fields + 1] = message.id end
    if refs.is_redriven(places[i]) then fields[#fields + 1] = places[i] end
  end
  lists.call('HDEL', keys.moved, fields)
end

-- Sets each message's `id` from its `ref`. If the index lacks the ref, the ref is used as the id.
function moved.identify(messages)
  local redriven = {}
  for i = 1, #messages do
    local message = messages[i]
    message.id = message.ref
    if refs.is_redriven(message.ref) then redriven[#redriven + 1] = message end
  end
  for i, id in ipairs(lists.call('HMGET', keys.moved, lists.pluck(redriven, 'ref'))) do
    redriven[i].id = id or redriven[i].ref
  end
  return messages
end

-- Adds a redriven message that is missing from the index. Format 1 indexed no redriven messages.
function moved.add_missing(ref, id)
  redis.call('HSET', keys.moved, ref, id)
  redis.call('HSETNX', keys.moved, id, ref)
end

return moved
