#!lua flags=allow-oom
-- Removes the entry that waits under an own id, and cancels the rows with that id that are still in
-- the outbox. See cancel_schedule.lua for their arrival keys.
--
-- Keys: the stream's scheduled entries, and then those arrival keys.
-- Arguments: the own id's field, and the latest due time of the rows.
-- Result: the id of the entry that was removed, and how many rows were cancelled.
local clock = require('lib.clock')
local replicas = require('lib.replicas')
local schedules = require('wire.schedules')

local scheduled, cancelled_rows = KEYS[1], 0
local life = string.format('%d', math.max(ARGV[2] - clock.now(), 0) + schedules.CANCEL_KEPT_MS)

replicas.touch(scheduled)
local id = schedules.find_named(scheduled, ARGV[1])
if id then schedules.remove(scheduled, id) end
for at = 2, #KEYS do
  if redis.call('SET', KEYS[at], schedules.CANCELLED .. ' 0', 'PX', life, 'NX') then
    cancelled_rows = cancelled_rows + 1
  end
end
return { id or false, cancelled_rows }
