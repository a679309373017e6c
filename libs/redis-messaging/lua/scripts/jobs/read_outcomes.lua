#!lua flags=no-writes
-- Reads a page of a complete set's outcomes.
--
-- Arguments: token, first index. Result: its `ParentAddress` (nil if the set is gone), its size,
-- and the outcomes.
local budget = require('lib.budget')
local call = require('store.call')
local child_sets = require('store.child_sets')

local set, index, outcomes = child_sets.key_of(call.args[1]), tonumber(call.args[2]), {}
local parent, total = unpack(redis.call('HMGET', set, 'parent', 'total'))
total = tonumber(total or 0)
budget.reset(1000)
while index < total and budget.is_left() do
  local names = {}
  for i = 1, budget.page_size(total - index) do
    names[i] = string.format('outcome:%d', index + i - 1)
  end
  for _, outcome in ipairs(redis.call('HMGET', set, unpack(names))) do
    outcomes[#outcomes + 1] = outcome
    budget.spend()
    budget.spend_bytes(2 * #outcome)
  end
  index = index + #names
end
return call.reply({ parent, total, outcomes })
