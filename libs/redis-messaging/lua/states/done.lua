-- The message's run has succeeded, or the message has expired. Nothing is stored, except the record
-- if it is a job.
local jobs = require('store.jobs')
local lists = require('lib.lists')

local done = { name = 'done', yields_to_cancel = true }

local function is_uncancelled(message)
  return not message.job.cancelled
end

-- Each message has an `ending` for `jobs.finish`. A cancelled job is not marked as done, since its
-- undo will end it.
function done.update_jobs(messages)
  jobs.finish((lists.partition(messages, is_uncancelled)))
end

return done
