-- A bulk read is a plain XREADGROUP, which can pass over nothing. It also names an empty stream, so
-- Redis refuses it while that key is missing.
local call = require('store.call')
local keys = declare_keys('bulk_reads')

local bulk_reads = {}

-- The next bulk read makes the key again.
local LIFE_MS = 60000

function bulk_reads.allow()
  if redis.call('EXISTS', keys.bulk_reads) == 1 then return end
  redis.call('XGROUP', 'CREATE', keys.bulk_reads, call.group, '0', 'MKSTREAM')
  redis.call('PEXPIRE', keys.bulk_reads, LIFE_MS)
end

function bulk_reads.forbid()
  redis.call('DEL', keys.bulk_reads)
end

return bulk_reads
