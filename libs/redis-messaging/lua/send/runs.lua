-- What the operations share. See send/batch.lua for what a run is.
local runs = {}

-- The result of a job whose group doesn't exist.
runs.NO_GROUP = '-'
-- The result of an operation that a full Redis has no room for.
runs.FULL = 'full'

local last_key, group_names = 3, nil

-- The run whose options are this argument. Its values are the arguments from `first` to `last`.
function runs.at(at)
  local run = cjson.decode(ARGV[at])
  run.first, run.last = at + 1, at + run.size
  return run
end

-- Calls `apply` with the fields of each entry of a run, and returns the results. An entry is its
-- number of values, and those values.
function runs.map_entries(run, apply)
  local results, at = {}, run.first
  while at <= run.last do
    local last = at + ARGV[at]
    results[#results + 1] = apply({ unpack(ARGV, at + 1, last) })
    at = last + 1
  end
  return results
end

-- Takes the next of the operations' own keys.
function runs.next_key()
  last_key = last_key + 1
  return KEYS[last_key]
end

-- The set of the names of the stream's groups. A batch has one stream, so it is read once.
function runs.group_names(stream)
  if not group_names then
    group_names = {}
    for _, group in ipairs(require('lib.groups').of(stream)) do
      group_names[group.name] = true
    end
  end
  return group_names
end

return runs
