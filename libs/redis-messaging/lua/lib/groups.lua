-- A stream's consumer groups, as XINFO describes them.
local flat = require('lib.flat')

local groups = {}

function groups.of(stream)
  if redis.call('EXISTS', stream) == 0 then return {} end
  local found = redis.call('XINFO', 'GROUPS', stream)
  for i = 1, #found do
    found[i] = flat.by_name(found[i])
  end
  return found
end

function groups.find(stream, name)
  for _, group in ipairs(groups.of(stream)) do
    if group.name == name then return group end
  end
end

-- Whether a group is missing, or has a message that it has not finished. The last two are its keys.
function groups.has_unfinished(stream, name, suspended, redriven)
  local group = groups.find(stream, name)
  if not group or group.pending > 0 then return true end
  if redis.call('HLEN', suspended) + redis.call('XLEN', redriven) > 0 then return true end
  return redis.call('XRANGE', stream, '(' .. group['last-delivered-id'], '+', 'COUNT', 1)[1] ~= nil
end

function groups.consumers_of(stream, name)
  local found = redis.call('XINFO', 'CONSUMERS', stream, name)
  for i = 1, #found do
    found[i] = flat.by_name(found[i])
  end
  return found
end

return groups
