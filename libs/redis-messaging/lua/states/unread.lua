-- The entry lies in the source stream, after the group's position.
local skipped = require('store.skipped')

local unread = { name = 'unread' }

-- For messages that were read but never started, and that are ahead of the group's position again
-- because the group was moved back.
function unread.enter(messages)
  for _, message in ipairs(messages) do
    skipped.forget(message.id)
  end
end

-- A read needs no call to this. A message that leaves in any other way is marked as skipped, so
-- that later reads pass over its entry.
function unread.leave(messages)
  for _, message in ipairs(messages) do
    skipped.add(message.id)
  end
end

return unread
