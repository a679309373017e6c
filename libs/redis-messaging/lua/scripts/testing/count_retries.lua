#!lua flags=no-writes
-- Counts the messages that have a due time, as a test must wait for them. It reads them all.
--
-- Arguments: the highest version that an app has. Result: the members of `Retries`, with nil for a
-- time that never comes.
local call = require('store.call')
local contents = require('store.contents')
local versions = require('wire.versions')
local keys = declare_keys('retries', 'for_newer')

local highest, time = tonumber(call.args[1]), call.time()
local rows, left, later, due_in =
  redis.call('ZRANGE', keys.retries, 0, -1, 'WITHSCORES'), 0, 0, false
for i = 1, #rows, 2 do
  local ref, due = rows[i], tonumber(rows[i + 1])
  if (versions.of(contents.load({ { ref = ref } })[1].journal) or 1) > highest then
    left = left + 1
  else
    if redis.call('ZSCORE', keys.for_newer, ref) then due = time end
    if due > time then later = later + 1 end
    due_in = due_in or math.max(due + 1 - time, 0)
  end
end
return call.reply({ left, later, due_in })
