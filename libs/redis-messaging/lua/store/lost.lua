-- Counts the entries that were trimmed before the group had read them.
local call = require('store.call')
local letters = require('wire.letters')
local losses = require('lib.losses')
local position = require('store.position')
local keys = declare_keys('stream', 'lost_counts', 'list')

local lost = {}

-- Call it before a read, which would hide the loss. Returns the group, and fails if that is gone.
function lost.check()
  local group = position.find_group()
  if not group then error({ err = 'NOGROUP The group is gone.' }) end
  -- Queues and dead letters delete their own entries.
  if keys.list or letters.is_letter_stream(keys.stream) then return group end
  local count = losses.are_possible(keys.stream, group) and losses.recount(keys.stream, group) or 0
  if count > 0 then redis.call('HINCRBY', keys.lost_counts, call.group, count) end
  call.note_lost(count)
  return group
end

return lost
