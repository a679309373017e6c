-- Returns a job's `ParentLink`, or false if the job is not a child or its child set no longer
-- exists.
local child_sets = require('store.child_sets')

return function(job)
  local token = job and cjson.decode(job.terms).set
  local parent = token and child_sets.parent_of(token)
  return parent and { parent, token } or false
end
