#!lua flags=allow-oom
-- Cancels a page of a set's unfinished children. Those that were never submitted now never will be.
--
-- Arguments: the set's token and size, the `ParentAddress` as JSON, and the first index.
-- Result: the index to go on from, or nil at the end.
local budget = require('lib.budget')
local call = require('store.call')
local cancel = require('store.cancel')
local child_sets = require('store.child_sets')

local token, size, parent, first_index = unpack(call.args)
local set = child_sets.open(token, size, parent)
redis.call('HSET', set, 'submitted', size)
local last_index = child_sets.is_complete(token) and -1 or size - 1
for index = tonumber(first_index), last_index do
  if not budget.is_left() then return call.reply(index) end
  budget.spend()
  local id, outcome = unpack(redis.call('HMGET', set, 'id:' .. index, 'outcome:' .. index))
  if id and not outcome then cancel.job(id) end
  if not id and not outcome then child_sets.record({ child_sets.never_submitted(token, index) }) end
end
child_sets.notify_if_complete(token)
return call.reply()
