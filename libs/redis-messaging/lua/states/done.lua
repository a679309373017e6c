-- Its run has succeeded, or it has expired. Nothing of it is stored, but for a job's record.
local jobs = require('store.jobs')

local done = { name = 'done', yields_to_cancel = true }

-- Each message has an `ending` for `jobs.finish`.
done.update_jobs = jobs.finish

return done
