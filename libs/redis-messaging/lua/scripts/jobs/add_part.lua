-- Adds a part of a request's reply to its caller's stream, which expires if that caller has gone.
--
-- Keys: the watcher's stream. Arguments: the request's token, the part, the stream's life in ms,
-- and the most bytes that it may hold. Result: 1, or 0 if the stream is too full for the part.
local bounded_streams = require('lib.bounded_streams')

local token, part, life, max_bytes = unpack(ARGV)
local fields = { 'part', token, 'text', part }
local id = bounded_streams.next_id(KEYS[1], fields, tonumber(max_bytes))
if not id then return 0 end
redis.call('XADD', KEYS[1], id, unpack(fields))
redis.call('PEXPIRE', KEYS[1], life, 'NX')
return 1
