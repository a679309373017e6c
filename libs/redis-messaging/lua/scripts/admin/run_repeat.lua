#!lua flags=allow-oom
-- Adds a repeat's message out of turn, and moves no tick.
--
-- Arguments: its id, its `extraRuns` when that was agreed to, then for a `@Repeat` the tick's
-- fields.
-- Result: the message's id, or 'gone', 'repeated' or 'busy'.
local call = require('store.call')
local census = require('store.census')
local clock = require('lib.clock')
local entries = require('wire.entries')
local schedules = require('wire.schedules')
local keys = declare_keys('stream', 'scheduled')

local id, extra_runs, tick = call.args[1], tonumber(call.args[2]), { unpack(call.args, 3) }
local fields, ttl, timing = schedules.load(keys.scheduled, id)
if not fields then return call.reply('gone') end
if (timing.extraRuns or 0) ~= extra_runs then return call.reply('repeated') end
if #tick > 0 and census.has_unfinished() then return call.reply('busy') end

-- Adding an entry changes its list of fields, so it gets a copy.
local added =
  entries.add(keys.stream, #tick > 0 and tick or { unpack(fields) }, ttl and clock.now() + ttl)
timing.extraRuns = extra_runs + 1
schedules.store_named(keys.scheduled, id, fields, ttl, timing)
return call.reply(added)
