-- What the operations share. See send/batch.lua for what a run is.
local runs = {}

-- The result of a job whose group doesn't exist.
runs.NO_GROUP = '-'
-- The results of an operation whose own id names a job of another group, or of another event type.
runs.OTHER_GROUP = 'group'
runs.OTHER_TYPE = 'type'
-- The result of an outbox's row that follows a refused row with its key.
runs.HELD = 'held'
-- The result of an operation that a full Redis has no room for.
runs.FULL = 'full'

local last_key, group_names, held_keys = 3, nil, nil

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

-- The last value of each entry of a run.
function runs.last_values(run)
  local values, at = {}, run.first
  while at <= run.last do
    at = at + ARGV[at] + 1
    values[#values + 1] = ARGV[at - 1]
  end
  return values
end

-- Returns `result`. If the run `isRelayed`, the batch's later entries with this one's key are held.
function runs.refuse(run, fields, result)
  local key = run.isRelayed and require('wire.entries').key_of(fields)
  if key then
    held_keys = held_keys or {}
    held_keys[key] = true
  end
  return result
end

function runs.is_held(fields)
  return held_keys and held_keys[require('wire.entries').key_of(fields) or '']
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
