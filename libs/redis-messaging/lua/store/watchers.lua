-- Tells the processes that wait for jobs. Each has a stream of its own.
local keys = declare_keys('changes_prefix')

local watchers = {}

-- How long a watcher's stream outlives the watcher.
watchers.LIFE_MS = 60000

local has_expiry = {}

function watchers.tell(watcher, fields)
  local key = keys.changes_prefix .. watcher
  redis.call('XADD', key, '*', unpack(fields))
  has_expiry[watcher] = has_expiry[watcher] or redis.call('PEXPIRE', key, watchers.LIFE_MS, 'NX')
end

-- The watcher and the token in what a request's entry says of its caller.
function watchers.caller_of(request)
  return string.match(request, '(%x+) (%d+)')
end

return watchers
