#!lua flags=no-writes
-- Checks that no other stream or queue shares this name's helper keys.
--
-- Keys: the stream or list. Result: why the name can't be used, or nil.
local names = require('wire.names')

local other = names.find_conflict(KEYS[1], true, false)
return other and names.describe_conflict(KEYS[1], other) or false
