#!lua flags=allow-oom
-- Makes an arrival key last longer. See cancel_schedule.lua.
--
-- Keys: the arrival key. Arguments: a due time, and the ms that the key lasts after that.
local clock = require('lib.clock')

local due, kept_ms = ARGV[1], ARGV[2]
local life = math.max(due - clock.now(), 0) + kept_ms
redis.call('PEXPIRE', KEYS[1], string.format('%d', life), 'GT')
