-- Checks that messages are still the calling consumer's. A message that a consumer names has a
-- `fence`, which is the delivery count that it got it with. That tells its delivery from a later
-- one of the same entry to the same consumer.
local consumers = require('wire.consumers')
local lists = require('lib.lists')
local pending = require('store.pending')

local owner = {}

local function is_fenced(message)
  return message.fence
end

-- The messages that have no fence, or that the caller holds. The latter lose their fence.
function owner.check(messages)
  local fenced = lists.partition(messages, is_fenced)
  if #fenced == 0 then return messages end
  local counts = pending.own_counts(fenced)
  for _, message in ipairs(fenced) do
    if counts[message.ref] == message.fence then
      message.count, message.fence = message.fence, nil
    end
  end
  return (select(2, lists.partition(messages, is_fenced)))
end

-- For messages whose run has succeeded, which need no owner. It leaves out only those that are
-- running again, since the later run now holds their ordered key or their slot.
function owner.without_redelivered(messages)
  owner.check(messages)
  return (
    lists.partition(messages, function(message)
      local row = message.fence and pending.row(message.ref)
      message.fence = nil
      return not row or consumers.is_reserved(row.consumer)
    end)
  )
end

return owner
