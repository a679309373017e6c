#!lua flags=allow-oom
-- Takes ready messages for this consumer. See `store.take` for their order. A released message is
-- taken only for a free slot, or it would hop from one busy process to the next. A paused group
-- gets nothing.
--
-- Arguments: the `TakeArguments`. Result: a `TakeReply`.
local call = require('store.call')
local for_type = require('store.for_type')
local halt = require('store.halt')
local position = require('store.position')
local running = require('states.running')
local take = require('store.take')
local keys = declare_keys('timers')

local room, free, turn, types_json, ordered_by, open_for = unpack(call.args)
local has_suspended = redis.call('EXISTS', keys.timers)
local is_paused, open_breaker = halt(tonumber(open_for))
if is_paused then return call.reply({ {}, has_suspended, 'paused', false }) end

if open_breaker then
  local messages, next_in, trial = require('store.take_tripped')(open_breaker, {
    room = tonumber(free),
    turn = tonumber(turn),
    next_new = function()
      local entries, state = unpack(require('store.read_any')(1, call.consumer, ordered_by))
      local id, fields = unpack(entries[1] or {})
      return id and { ref = id, id = id, count = 1, entry = fields }, state ~= 'caught-up'
    end,
  })
  return call.reply({ take.entries_of(messages), has_suspended, 'tripped', next_in, false, trial })
end

local messages, left, next_due_in = take.ready({
  to = running,
  consumer = call.consumer,
  free = tonumber(free),
  room = tonumber(room),
  turn = tonumber(turn),
  types = types_json ~= '' and for_type.count() > 0 and cjson.decode(types_json),
  type_room = math.huge,
})
local last_read = not left and position.find_group()['last-delivered-id'] or nil
return call.reply({
  take.entries_of(messages),
  has_suspended,
  left == 'released' and left,
  next_due_in,
  last_read,
})
