#!lua flags=no-writes
-- Result: why Redis refuses TIME in a script, or nil.
return redis.pcall('TIME').err or false
