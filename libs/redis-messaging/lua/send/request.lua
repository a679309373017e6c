-- Adds requests for a `group`. A request is a job with no record.
--
-- Result: the entry's id, or `NO_GROUP`.
local entries = require('wire.entries')
local runs = require('send.runs')

local request = {}

function request.apply(run)
  local has_group = runs.group_names(KEYS[1])[run.group]
  return runs.map_entries(run, function(fields)
    return has_group and entries.add(KEYS[1], fields) or runs.NO_GROUP
  end)
end

return request
