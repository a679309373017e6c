-- Its run has succeeded, or it has expired. Nothing of it is stored, but for a job's record.
local jobs = require('store.jobs')
local lists = require('lib.lists')

local done = { name = 'done', yields_to_cancel = true }

local function is_uncancelled(message)
  return not message.job.cancelled
end

-- Each message has an `ending` for `jobs.finish`. A job that is being undone is never done.
function done.update_jobs(messages)
  jobs.finish((lists.partition(messages, is_uncancelled)))
end

return done
