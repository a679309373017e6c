-- How far a stream reaches, and how much of it has been removed. The stream need not exist.
local flat = require('lib.flat')

local extent = {}

function extent.of(stream)
  if redis.call('EXISTS', stream) == 0 then
    return { last_id = '0-0', last_deleted_id = '0-0', added = 0, removed = 0 }
  end
  local info = flat.by_name(redis.call('XINFO', 'STREAM', stream))
  return {
    first_id = info['first-entry'] and info['first-entry'][1],
    last_id = info['last-generated-id'],
    last_deleted_id = info['max-deleted-entry-id'],
    added = info['entries-added'],
    removed = info['entries-added'] - info.length,
  }
end

-- The last id that retention trimmed, from the key of its receipt. Returns nil if there is no
-- receipt, or if anything else has been removed since.
function extent.last_trimmed_id(found, receipt)
  local id, removed = string.match(receipt and redis.call('GET', receipt) or '', '^(%S+) (%d+)$')
  return tonumber(removed) == found.removed and id or nil
end

return extent
