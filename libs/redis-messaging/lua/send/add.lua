-- Adds entries that have a `ttl`, or a dedupe key that lasts for `dedupeFor`.
--
-- Keys: each entry's dedupe key. Result: the entry's id, or the first id that its dedupe key got.
local clock = require('lib.clock')
local entries = require('wire.entries')
local runs = require('send.runs')

local add = {}

-- Returns the id, and whether the entry is new.
function add.once(run, fields, dedupe_key)
  local first_id = dedupe_key and redis.call('GET', dedupe_key)
  if first_id then return first_id, false end
  local id = entries.add(KEYS[1], fields, run.ttl and clock.now() + run.ttl)
  if dedupe_key then redis.call('SET', dedupe_key, id, 'PX', string.format('%d', run.dedupeFor)) end
  return id, true
end

function add.apply(run)
  return runs.map_entries(run, function(fields)
    local dedupe_key = run.dedupeFor and runs.next_key()
    return runs.is_held(fields) and runs.HELD or add.once(run, fields, dedupe_key)
  end)
end

return add
