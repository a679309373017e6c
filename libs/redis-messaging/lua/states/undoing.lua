-- The message is ready to have its steps undone. It is stored like a resumed message, with the
-- decision to undo in its journal. Its new ref acts as a fence: an earlier run knows only the old
-- ref, so that run can neither begin a step nor acknowledge the message.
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
