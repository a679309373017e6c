-- Adds a part of a request's reply to its caller's stream, which expires if that caller has gone.
--
-- Keys: the watcher's stream. Arguments: the request's token, the part, and the stream's life in
-- ms.
local token, part, life = unpack(ARGV)
redis.call('XADD', KEYS[1], '*', 'part', token, 'text', part)
redis.call('PEXPIRE', KEYS[1], life, 'NX')
