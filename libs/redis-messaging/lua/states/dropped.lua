-- It was given up and needs no dead letter: it was cancelled, skipped or discarded, or its caller
-- got the error. Nothing of it is stored, but for a job's record.
local jobs = require('store.jobs')

local dropped = { name = 'dropped' }

-- Each message has an `ending` for `jobs.finish`.
dropped.update_jobs = jobs.finish

return dropped
