-- Tells the processes that wait for jobs. Each has a stream of its own, which it keeps alive.
local bounded_streams = require('lib.bounded_streams')
local keys = declare_keys('changes_prefix')

local watchers = {}

-- How long a watcher's stream outlives the watcher.
watchers.LIFE_MS = 60000

local MAX_UNREAD_BYTES = 4 * 1024 * 1024

local has_expiry = {}

-- Makes the watcher's stream if it is missing. Returns whether it was.
function watchers.open(watcher)
  local key = keys.changes_prefix .. watcher
  if redis.call('EXISTS', key) == 1 then return false end
  redis.call('XADD', key, 'MAXLEN', 0, '*', 'opened', 1)
  redis.call('PEXPIRE', key, watchers.LIFE_MS)
  return true
end

-- Does nothing if the watcher has no stream. One that is far behind is only told that the job is
-- stale, and then asks again. A final status is never left out.
function watchers.tell_status(watcher, id, status, is_final)
  local key = keys.changes_prefix .. watcher
  local entry_id = is_final and '*' or bounded_streams.next_id(key, status, MAX_UNREAD_BYTES)
  local fields = entry_id and status or { 'stale', id }
  redis.call('XADD', key, 'NOMKSTREAM', entry_id or '*', unpack(fields))
end

-- Adds what can't be read again, such as replies to requests. It makes the stream if need be.
function watchers.send(watcher, fields)
  local key = keys.changes_prefix .. watcher
  redis.call('XADD', key, '*', unpack(fields))
  has_expiry[watcher] = has_expiry[watcher] or redis.call('PEXPIRE', key, watchers.LIFE_MS, 'NX')
end

-- The watcher and the token in what a request's entry says of its caller.
function watchers.caller_of(request)
  return string.match(request, '(%x+) (%d+)')
end

return watchers
