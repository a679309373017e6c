#!lua flags=allow-oom
-- Marks this Redis as the one that an outbox's rows are for. A full Redis takes the mark too.
--
-- Keys: outbox tokens. Arguments: the token.
redis.call('HSET', KEYS[1], ARGV[1], 1)
