#!lua flags=no-writes
-- Finds a job by its own id, or else by a dedupe key.
--
-- Keys: the prefixes of own ids and of records, and any dedupe key. Arguments: the id.
-- Result: the id of its entry, its group and any event type, or nil.
local own_ids = require('wire.own_ids')

local own_id_prefix, record_prefix, id = KEYS[1], KEYS[2], ARGV[1]
for _, key in ipairs({ own_ids.key_of(own_id_prefix, id), KEYS[3] }) do
  local entry_id = redis.call('GET', key)
  local group, options =
    unpack(entry_id and redis.call('HMGET', record_prefix .. entry_id, 'group', 'terms') or {})
  if group then return { entry_id, group, cjson.decode(options).type } end
end
return false
