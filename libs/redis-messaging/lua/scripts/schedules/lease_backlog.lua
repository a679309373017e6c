#!lua flags=allow-oom
-- Takes or renews the lease on a backlog of due rows, unless another process has it.
--
-- Keys: the lease. Arguments: the caller's name, and the lease's length in ms.
-- Result: 1 if the caller has it.
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
