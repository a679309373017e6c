#!lua flags=no-writes
-- Describes a stream, which need not exist.
--
-- Keys: stream. Result: a `StreamReply`.
local flat = require('lib.flat')
local groups = require('lib.groups')
local lists = require('lib.lists')

local stream = KEYS[1]
if redis.call('EXISTS', stream) == 0 then return { 0, 0, '0-0', {} } end
local info = flat.by_name(redis.call('XINFO', 'STREAM', stream))
local names = lists.pluck(groups.of(stream), 'name')
return { info.length, info['entries-added'], info['last-generated-id'], names, 1 }
