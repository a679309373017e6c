-- Gives a job's `ParentLink`, or false if it is no child or its set has gone.
local child_sets = require('store.child_sets')

return function(job)
  local token = job and cjson.decode(job.terms).set
  local parent = token and child_sets.parent_of(token)
  return parent and { parent, token } or false
end
