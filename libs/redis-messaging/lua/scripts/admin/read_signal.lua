#!lua flags=no-writes
-- Reads the latest send of a signal.
--
-- Keys: the signal. Arguments: the ms by which the testing module has moved the clock.
-- Result: a `SignalReply`, or nil if Redis has no send.
local clock = require('lib.clock')
local signals = require('wire.signals')

local at, payload = unpack(redis.call('HMGET', KEYS[1], 'at', 'payload'))
if not at then return nil end
return { at, payload, signals.load(KEYS[1], clock.now() + ARGV[1]).counts and 1 or 0 }
