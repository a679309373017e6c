-- Checks that the calling consumer still holds its messages. Each message that it names has a
-- `fence`: the delivery count at the time when the consumer got the message. The count
-- distinguishes that delivery from a later delivery of the same entry to the same consumer.
local consumers = require('wire.consumers')
local lists = require('lib.lists')
local pending = require('store.pending')

local owner = {}

-- Returns the messages that have no fence or that the caller still holds, and clears their fences.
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

-- For messages whose run has succeeded, which may be acknowledged even if the lease was lost.
-- Leaves out only messages that are running again, since the later run now holds their ordered key
-- or their slot.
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
