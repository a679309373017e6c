#!lua flags=allow-oom
-- Ends a blocked XREAD that includes this private stream. CLIENT UNBLOCK would need an
-- administrator's rights.
--
-- Keys: the reader's stream of interrupts. Arguments: the id of the entry to add.
local LIFE_MS = 2000

redis.call('XADD', KEYS[1], 'MAXLEN', 1, ARGV[1], 'wake', 1)
redis.call('PEXPIRE', KEYS[1], LIFE_MS)
