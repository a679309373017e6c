-- The entry lies in the source stream, after the group's position.
local skipped = require('store.skipped')

local unread = { name = 'unread' }

-- A read leaves this state by itself. Any other way has to keep reads from the entry.
function unread.leave(messages)
  for _, message in ipairs(messages) do
    skipped.add(message.id)
  end
end

return unread
