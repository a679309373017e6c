-- The message was given up and needs no dead letter: it was cancelled, skipped or discarded, or its
-- caller got the error. Nothing is stored, except the record if it is a job.
local jobs = require('store.jobs')

local dropped = { name = 'dropped' }

-- Each message has an `ending` for `jobs.finish`.
dropped.update_jobs = jobs.finish

return dropped
