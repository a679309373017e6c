#!lua flags=no-writes
-- Finds a job by its own id, or else by a dedupe key.
--
-- Keys: the prefixes of own ids and of records, and any dedupe key. Arguments: the id.
-- Result: the id of its entry and its group, or nil.
local own_ids = require('wire.own_ids')

local own_id_prefix, record_prefix, id = KEYS[1], KEYS[2], ARGV[1]
for _, key in ipairs({ own_ids.key_of(own_id_prefix, id), KEYS[3] }) do
  local entry_id = redis.call('GET', key)
  local group = entry_id and redis.call('HGET', record_prefix .. entry_id, 'group')
  if group then return { entry_id, group } end
end
return false
