#!lua flags=allow-oom
-- Adds a repeat's message now, and moves no tick.
--
-- Arguments: the repeat's id, its `extraRuns` at the time of the confirmation, and for a `@Repeat`
-- the tick's fields.
-- Result: the message's id. Or 'gone' if there is no such repeat, 'repeated' if `extraRuns` has
-- changed, or 'busy' if a `@Repeat` has an unfinished tick.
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

-- `entries.add` changes the list of fields that it is given, so pass a copy.
local added =
  entries.add(keys.stream, #tick > 0 and tick or { unpack(fields) }, ttl and clock.now() + ttl)
timing.extraRuns = extra_runs + 1
schedules.store_named(keys.scheduled, id, fields, ttl, timing)
return call.reply(added)
