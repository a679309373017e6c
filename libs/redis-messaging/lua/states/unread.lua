-- The entry lies in the source stream, after the group's position.
local skipped = require('store.skipped')

local unread = { name = 'unread' }

-- For messages that were read and never started, and that a move back has put ahead of the group.
function unread.enter(messages)
  for _, message in ipairs(messages) do
    skipped.forget(message.id)
  end
end

-- A read leaves this state by itself. Any other way has to keep reads from the entry.
function unread.leave(messages)
  for _, message in ipairs(messages) do
    skipped.add(message.id)
  end
end

return unread
