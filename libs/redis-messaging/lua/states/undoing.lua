-- Ready, after a decision to undo its steps. It is stored as a resumed message is, with the
-- decision in its journal. The new ref is a fence: an earlier run knows only the old one, so that
-- run can neither begin a step nor acknowledge the message.
local call = require('store.call')
local jobs = require('store.jobs')
local resumed = require('states.resumed')

local undoing = { name = 'undoing' }

function undoing.enter(messages)
  resumed.enter(messages)
  call.note_ready()
end

function undoing.update_jobs(messages)
  for _, message in ipairs(messages) do
    jobs.update(message.job, 'state', 'queued', 'undoing', 1)
  end
  jobs.note_moved(messages)
end

return undoing
