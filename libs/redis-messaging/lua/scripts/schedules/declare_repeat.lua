#!lua flags=allow-oom
-- Reads the state of a `@Repeat`, and settles whose recurrence holds if processes differ.
--
-- A process that has just booted stores its own. Each process whose recurrence is the stored one
-- renews a lease on it. Once that lease has run out, a process with another recurrence takes over.
-- A recurrence that was stored with no lease holds until the next boot.
--
-- Keys: the stream's scheduled entries.
-- Arguments: the runtime's skew, the repeat's name, its recurrence, the lease, and 1 at a boot.
-- Result: the repeat's state, as promote.lua gives it, and the ms that are left of another
-- recurrence's lease.
local clock = require('lib.clock')
local schedules = require('wire.schedules')

-- The stream has one repeat, so its schedule id is fixed.
local ID = 'tick'

local scheduled = KEYS[1]
local name, own, lease, is_boot = ARGV[2], ARGV[3], ARGV[4], ARGV[5] == '1'
local time = clock.now() + ARGV[1]

-- A process that takes over misses no tick since the holder was last seen. If the holder had
-- displaced this process's recurrence and never ticked, that recurrence goes on where it was.
local function resume_after(held)
  local displaced = held.after == held.start and held.displaced
  if displaced and displaced.recurrence == own then return displaced.after end
  return math.max(held.after, held.seenAt)
end

local function take_over(held)
  local after = is_boot and math.max(time, held.after) or resume_after(held)
  local displaced = { recurrence = held.recurrence, after = held.after }
  return { name = name, recurrence = own, after = after, start = after, displaced = displaced }
end

local function reply(timing, held_for)
  return { { ID, timing.recurrence, timing.after, time }, held_for or false }
end

local _, timing = schedules.find_named(scheduled, name)
timing = timing or { name = name, recurrence = own, after = time }
if timing.recurrence ~= own then
  local held_for = timing.heldUntil and timing.heldUntil - clock.now()
  if not is_boot and (not held_for or held_for > 0) then return reply(timing, held_for) end
  timing = take_over(timing)
end
timing.seenAt, timing.heldUntil = time, math.max(clock.now() + lease, timing.heldUntil or 0)
schedules.store_named(scheduled, ID, {}, nil, timing)
return reply(timing)
