#!lua flags=no-writes
-- Tells whether the group has just suspended a message whose handler may still go on, or has a
-- parent that is gathering its children's outcomes.
--
-- Arguments: how many ms count as just now. Result: 1 if it has.
local call = require('store.call')
local clock = require('lib.clock')
local journal = require('wire.journal')
local suspended = require('states.suspended')
local waits = require('store.waits')
local keys = declare_keys('timers')

-- The first recheck of a message that was suspended in doubt comes well within this.
local SOON_MS = 10000

for _, id in ipairs(redis.call('ZRANGE', keys.timers, '-inf', call.time() + SOON_MS, 'BYSCORE')) do
  local message = suspended.load({ id })[1]
  local is_new = message and clock.now() - message.since < tonumber(call.args[1])
  if is_new and string.find(message.journal, '{"doubts":1}\n$') then return call.reply(1) end
  local gathering = message and waits.gathering_time(journal.count_open_sets(message.journal)) or 0
  -- Twice that, since more sets were open when its time was fixed.
  if gathering > 0 and suspended.due_time_of(id) - call.time() < 2 * gathering then
    return call.reply(1)
  end
end
return call.reply(0)
