#!lua flags=no-writes
-- Checks that a name's helper keys are its own.
--
-- Keys: the stream or list. Result: why the name can't be used, or nil.
local names = require('wire.names')

local other = names.find_conflict(KEYS[1], true, false)
return other and names.describe_conflict(KEYS[1], other) or false
