#!lua flags=allow-oom
-- Reads some of a group's cross-slot events. It writes, so that a WAIT covers what they tell of.
--
-- Result: names and values in turn.
local call = require('store.call')
local replicas = require('lib.replicas')
local keys = declare_keys('cross_slot_events')

replicas.touch(keys.cross_slot_events)
return call.reply(redis.call('HRANDFIELD', keys.cross_slot_events, 100, 'WITHVALUES'))
