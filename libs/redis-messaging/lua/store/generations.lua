-- Facts about steps that must outlive a message's journal, since a replay starts with an empty
-- journal. Each field is `<subject> <name>`, and its value is `<generation> <state> <time>`.
--
-- The field `replayed` is the highest id that is read again because the group was moved back. A
-- message that was pending during the move is not a replay, so it is marked as `original`, with the
-- number of that move.
local clock = require('lib.clock')
local ids = require('lib.ids')
local refs = require('store.refs')
local keys = declare_keys('generations')

local generations = {}

local replayed

function generations.remember(subject, name, generation, state)
  local value = generation .. ' ' .. state .. ' ' .. clock.now()
  redis.call('HSET', keys.generations, subject .. ' ' .. name, value)
end

-- The generation and the state, or nil.
function generations.recall(field)
  local value = redis.call('HGET', keys.generations, field) or ''
  local generation, state = string.match(value, '^(%d+) ?(%a*)')
  return tonumber(generation), state
end

-- The highest id that is read again because the group was moved back, or false.
function generations.replayed_up_to()
  return redis.call('HGET', keys.generations, 'replayed')
end

function generations.set_replayed_up_to(id)
  redis.call('HSET', keys.generations, 'replayed', id)
end

function generations.forget_replay()
  redis.call('HDEL', keys.generations, 'replayed')
end

-- `move` is the number of the backward move to check against. Default: the latest.
function generations.is_replay(message, move)
  if refs.is_redriven(message.ref) then
    return generations.recall(message.id .. ' replay') ~= nil
  end
  if replayed == nil then replayed = generations.replayed_up_to() end
  if not replayed or ids.is_before(replayed, message.id) then return false end
  local original_in = generations.recall(message.id .. ' original') or -1
  return original_in ~= (move or generations.recall('moves back'))
end

-- Records that a message is a replay before it leaves the source stream. From then on
-- `generations.is_replay` uses this record, so moving the group back again can't change the answer.
function generations.note_if_replay(message)
  if message.ref == message.id and generations.is_replay(message) then
    generations.remember(message.id, 'replay', 0, 'noted')
  end
end

return generations
