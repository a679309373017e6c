#!lua flags=allow-oom
-- @read-mostly
-- Adds a page of new dead letters to the stored counts by version. The stored counts only save
-- work, so a refused write is ignored.
--
-- Keys: dead letters, their versions. Result: 1 if there are more to store.
local letter_versions = require('wire.letter_versions')

-- The tally expires so that it doesn't stay forever if another program deletes the stream.
local LIFE_MS = '2592000000'

local letters, hash = unpack(KEYS)
local tally, has_changed, has_more = letter_versions.count_page(hash, letters)
if not has_changed or type(redis.pcall('DEL', hash)) == 'table' then return 0 end
for field, value in pairs(tally) do
  redis.call('HSET', hash, field, value)
end
redis.call('PEXPIRE', hash, LIFE_MS)
return has_more and 1 or 0
