-- Checks that messages are still the calling consumer's. A message that a consumer names has a
-- `fence`, which is the delivery count that it got it with. That tells its delivery from a later
-- one of the same entry to the same consumer.
local consumers = require('wire.consumers')
local lists = require('lib.lists')
local pending = require('store.pending')

local owner = {}

-- The messages that have no fence, or that the caller holds. The latter lose their fence.
function owner.check(messages)
  local fenced = {}
  for i = 1, #messages do
    if messages[i].fence then fenced[#fenced + 1] = messages[i].ref end
  end
  if #fenced == 0 then return messages end
  local counts, owned = pending.own_counts(fenced), {}
  for i = 1, #messages do
    local message = messages[i]
    if message.fence == counts[message.ref] then message.fence = nil end
    if not message.fence then owned[#owned + 1] = message end
  end
  return owned
end

-- For messages whose run has succeeded, which need no owner. It leaves out only those that are
-- running again, since the later run now holds their ordered key or their slot.
function owner.without_redelivered(messages)
  if #owner.check(messages) == #messages then return messages end
  return (
    lists.partition(messages, function(message)
      local row = message.fence and pending.row(message.ref)
      message.fence = nil
      return not row or consumers.is_reserved(row.consumer)
    end)
  )
end

return owner
