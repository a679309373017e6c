#!lua flags=allow-oom
-- Stores the cancel of a job that is still in the outbox, unless its own id names a job. A repeat
-- that reaches Redis before the job's row is then cancelled too.
--
-- Keys: the prefixes of own ids and of records. Arguments: the id, the group, and the job's
-- `keepFor`.
local own_ids = require('wire.own_ids')

local key = own_ids.key_of(KEYS[1], ARGV[1])
local entry_id = redis.call('GET', key)
if entry_id and redis.call('EXISTS', KEYS[2] .. entry_id) == 1 then return end
redis.call('SET', key, own_ids.cancelled_in(ARGV[2]), 'PX', ARGV[3])
