#!lua flags=allow-oom
-- @read-mostly
-- Stores the versions of a page of new dead letters. That only saves work, so a server that refuses
-- writes is no error.
--
-- Keys: dead letters, their versions. Result: 1 if there are more to store.
local letter_versions = require('wire.letter_versions')

-- The tally expires only so that a stream which another program deletes leaves nothing for good.
local LIFE_MS = '2592000000'

local letters, hash = unpack(KEYS)
local tally, has_changed, has_more = letter_versions.count_page(hash, letters)
if not has_changed or type(redis.pcall('DEL', hash)) == 'table' then return 0 end
for field, value in pairs(tally) do
  redis.call('HSET', hash, field, value)
end
redis.call('PEXPIRE', hash, LIFE_MS)
return has_more and 1 or 0
