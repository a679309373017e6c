-- The names of consumers. A reserved name holds the pending entries of one state.
local groups = require('lib.groups')

local consumers = {}

consumers.BLOCKED = '_waiting'
consumers.QUEUED = '_queued'
consumers.RELEASED = '_released'
consumers.DELAYED = '_retrying'

function consumers.is_reserved(name)
  return name == consumers.BLOCKED
    or name == consumers.QUEUED
    or name == consumers.RELEASED
    or name == consumers.DELAYED
end

-- Our names end with their lease. Another program's consumer gets the fallback.
function consumers.lease_of(name, fallback)
  return tonumber(string.match(name, ':lease=(%d+)$')) or fallback
end

-- The version of the consumer's handler.
function consumers.version_of(name)
  return tonumber(string.match(name, ':version=(%d+):lease=%d+$')) or 1
end

-- The stored format that the consumer's release writes, or nil if the name is not one of ours.
-- Formats 1 and 2 left it out, and count as 2.
function consumers.format_of(name)
  if not string.find(name, ':%x+:.*lease=%d+$') then return nil end
  return tonumber(string.match(name, ':format=(%d+):')) or 2
end

-- Whether a group has a consumer that was heard of within its lease.
function consumers.any_live(stream, group, fallback_lease)
  for _, consumer in ipairs(groups.consumers_of(stream, group)) do
    local is_recent = consumer.idle <= consumers.lease_of(consumer.name, fallback_lease)
    if is_recent and not consumers.is_reserved(consumer.name) then return true end
  end
  return false
end

return consumers
