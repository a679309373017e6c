-- How far a group has got in its source stream.
local call = require('store.call')
local groups = require('lib.groups')
local keys = declare_keys('stream')

local position = {}

-- The group as XINFO describes it now, or nil if it is gone.
function position.find_group()
  return groups.find(keys.stream, call.group)
end

-- The first id that the group may not have finished. A '(' in front means the id after it.
function position.first_unfinished()
  local group = position.find_group()
  if not group then return false end
  local last_read = group['last-delivered-id']
  -- After the group was moved back, pending entries can lie beyond unread entries.
  local row = group.pending > 0
    and redis.call('XPENDING', keys.stream, call.group, '-', last_read, 1)[1]
  return row and row[1] or '(' .. last_read
end

return position
