-- The fields of an entry that scripts read or write.
local entries = {}

entries.JOB_GROUP = '_job.group'
entries.JOB_HELD_KEYS = '_job.heldKeys'
entries.JOB_REQUEST = '_job.request'
entries.QUEUE_JOB = '_queue.job'
entries.TENANT = '_tenant'

-- An entry's key, from the field `by` or else from `_key`, and then its priority and its tenant.
function entries.key_of(fields, by)
  local key, own_key, priority, tenant
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    if value ~= '' then
      if name == by then key = key or value end
      if name == '_key' then
        own_key = value
      elseif name == '_priority' then
        priority = value
      elseif name == entries.TENANT then
        tenant = value
      end
    end
  end
  return key or own_key, priority, tenant
end

-- Adds an entry, with its expiry in epoch ms if it has one.
function entries.add(stream, fields, expires_at)
  if expires_at then
    fields[#fields + 1] = '_expires'
    fields[#fields + 1] = string.format('%d', math.max(expires_at, 1e11))
  end
  return redis.call('XADD', stream, '*', unpack(fields))
end

return entries
