-- A bulk read is a plain XREADGROUP, so it can't skip entries. To make it possible to forbid such
-- reads, each also names an empty guard stream. Redis refuses the read while that stream is
-- missing.
local call = require('store.call')
local keys = declare_keys('bulk_reads')

local bulk_reads = {}

-- The guard stream may expire, since the next bulk read creates it again.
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
