-- The names of a group's queues, and the members of the one sorted set that holds them all.
--
-- A queue's name is `<priority><kind><the key's length>:<key>`. The priority is 1 for high, 2 for
-- normal and 3 for low. The kind is 'n' for new messages and 'a' for those that run again, so that
-- neither kind starves the other.
--
-- A member is `<queue><id, made sortable><'r' if it is redriven> <delivery count>`. In a queue of
-- the kind 'a', `@<when it joined>` goes before the id. Otherwise an old message that keeps failing
-- would always be first.
local entries = require('wire.entries')

local queue_members = {}

local PRIORITIES = { high = '1', low = '3' }
local NORMAL = '2'
local NEW, AGAIN = 'n', 'a'
-- A letter before each half of an id gives its length, so that ids sort as text.
local LENGTHS = {}
for length = 1, 20 do
  LENGTHS[length] = string.char(string.byte('A') + length - 1)
end

local length_texts = {}

-- The queue for an entry's fields, and its priority. `layout` has `hasPriorities`, and `by` if each
-- key has its own. An entry's tenant counts as its key here.
function queue_members.queue_of(fields, layout, runs_again)
  local key, priority, tenant = entries.key_of(fields, layout.by)
  key = layout.by and (tenant or key) or ''
  local length = length_texts[#key]
  if not length then
    length = #key .. ':'
    length_texts[#key] = length
  end
  priority = layout.hasPriorities and PRIORITIES[priority] or NORMAL
  return priority .. (runs_again and AGAIN or NEW) .. length .. key, priority
end

function queue_members.priority_of(queue)
  return string.sub(queue, 1, 1)
end

-- The key with its length in front, which is how slots and rate limits name it.
function queue_members.key_of(queue)
  return string.sub(queue, 3)
end

-- All the queues that a key can have.
function queue_members.queues_of(key, layout)
  local queues = {}
  for priority in string.gmatch(layout.hasPriorities and '123' or NORMAL, '.') do
    queues[#queues + 1], queues[#queues + 2] = priority .. NEW .. key, priority .. AGAIN .. key
  end
  return queues
end

-- The delivery count is text, since Lua is slow to print a number.
function queue_members.format(prefix, ref, count)
  local mark, time, sequence = string.match(ref, '^(r?)([^-]*)-(.*)')
  return prefix .. LENGTHS[#time] .. time .. LENGTHS[#sequence] .. sequence .. mark .. ' ' .. count
end

-- The ref and the delivery count in a member that starts with `prefix`, and whether it is redriven.
function queue_members.parse(member, prefix)
  local time, sequence, mark, count = string.match(member, '%u(%d+)%u(%d+)(r?) (%d+)', #prefix + 1)
  return mark .. time .. '-' .. sequence, count == '1' and 1 or tonumber(count), mark ~= ''
end

-- The bounds, for BYLEX, of the members that start with `prefix`.
function queue_members.range_of(prefix)
  return '[' .. prefix, '(' .. prefix .. 'z'
end

return queue_members
