#!lua flags=allow-oom
-- Takes ready messages for this consumer. See `store.take` for their order. A released message is
-- taken only for a free slot, or it would hop from one busy process to the next. A paused group
-- gets nothing.
--
-- Arguments: room in all, a number that says which kind goes first, the `HandledTypes` as JSON or
-- '', and the free slots.
-- Result: a `TakeReply`.
local call = require('store.call')
local for_type = require('store.for_type')
local position = require('store.position')
local running = require('states.running')
local take = require('store.take')
local keys = declare_keys('timers', 'paused')

local room, turn, types_json, free = unpack(call.args)
local has_suspended = redis.call('EXISTS', keys.timers)
if redis.call('EXISTS', keys.paused) == 1 then
  return call.reply({ {}, has_suspended, 'paused', false })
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
