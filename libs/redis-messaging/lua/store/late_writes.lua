-- Adds lines to the journal of a message that the caller doesn't hold.
local dead = require('states.dead')
local journals = require('store.journals')
local suspended = require('states.suspended')

local late_writes = {}

-- `message` is the result of `find.in_progress` for the id.
function late_writes.add(id, message, lines)
  if not message then return dead.add_late_lines(id, lines) end
  if message.state == suspended then return suspended.add_lines(message, lines) end
  journals.add(message.ref, lines)
  journals.flush()
end

return late_writes
