-- The ids that users give their jobs. For each, a string has the id of the job's entry. It counts
-- only while that job has a record, and expires with the record.
--
-- A job's own id is among its options. An outbox row that repeats a job's `dedupeKey` adds its id
-- as an alias. The record then has `hasAliases`, and a list under the entry's id has their keys.
local past_ids = require('wire.past_ids')

local own_ids = {}

-- Some hosts choose a key's slot by its last braces.
local ESCAPES = { ['%'] = '%25', ['{'] = '%7B', ['}'] = '%7D' }

function own_ids.key_of(prefix, id)
  return prefix .. string.gsub(id, '[%%{}]', ESCAPES)
end

-- What stands in for the entry's id of a job that has been cancelled in the outbox.
function own_ids.cancelled_in(group)
  return 'cancelled:' .. group
end

-- Gives the ids of a job the life of its record, which is in ms, or -1 for no limit. `job` has the
-- entry's `id` and its `group`, and may have `hasAliases`. An id that a later job has taken stays.
function own_ids.set_life(prefix, job, options, life)
  local function set_life(key)
    if life < 0 then return redis.call('PERSIST', key) end
    redis.call('PEXPIRE', key, string.format('%d', life))
  end
  local function set_life_of_id(key)
    set_life(key)
    local owner = { id = job.id, group = job.group, type = options.type }
    if life >= 0 then past_ids.store(key .. past_ids.JOB, owner, life) end
  end
  local key = options.id and own_ids.key_of(prefix, options.id)
  if key and (redis.call('SET', key, job.id, 'NX', 'GET') or job.id) == job.id then
    set_life_of_id(key)
  end
  if not job.hasAliases then return end
  for _, alias_key in ipairs(redis.call('LRANGE', prefix .. job.id, 0, -1)) do
    set_life_of_id(alias_key)
  end
  set_life(prefix .. job.id)
end

-- Call `set_life` afterwards, if the job has ended.
function own_ids.add_alias(prefix, key, entry_id, record)
  redis.call('HSET', record, 'hasAliases', 1)
  redis.call('SET', key, entry_id)
  redis.call('RPUSH', prefix .. entry_id, key)
end

return own_ids
