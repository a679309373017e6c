-- Why a script refuses a run's write. Each is a number, and no other result of a write is below 0.
local jobs = require('store.jobs')
local owner = require('store.owner')

local denials = {}

-- The message is no longer this run's.
denials.LOST = -1
denials.CANCELLED = -2
-- An undo of the step has begun elsewhere, and has not finished.
denials.UNDO_UNFINISHED = -3
-- Another copy of the message may rely on the step that is to be undone.
denials.SHARED = -4

-- Sets `denial` on each message that the caller no longer holds, or whose job has a pending cancel.
function denials.check(messages)
  jobs.attach(owner.check(messages))
  for _, message in ipairs(messages) do
    message.denial = message.fence and denials.LOST
      or jobs.is_cancel_due(message) and denials.CANCELLED
      or nil
  end
  return messages
end

return denials
