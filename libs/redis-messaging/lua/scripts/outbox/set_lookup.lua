#!lua flags=allow-oom
-- Stores a lookup in an outbox, or its first answer. An answer to a withdrawn lookup is dropped.
--
-- Keys: the outbox's lookups. Arguments: the lookup's name, and the answer ('' for none yet).
local LIFE_MS = 3600000

local lookups, name, answer = KEYS[1], ARGV[1], ARGV[2]
if answer ~= '' and redis.call('HGET', lookups, name) ~= '' then return end
redis.call('HSET', lookups, name, answer)
redis.call('PEXPIRE', lookups, LIFE_MS)
