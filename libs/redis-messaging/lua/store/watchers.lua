-- Notifies watchers, which are processes that wait for jobs. Each watcher has its own stream, and
-- keeps renewing its expiry.
local bounded_streams = require('lib.bounded_streams')
local keys = declare_keys('changes_prefix')

local watchers = {}

-- How long a watcher's stream outlives the watcher.
watchers.LIFE_MS = 60000

local MAX_UNREAD_BYTES = 4 * 1024 * 1024

local has_expiry = {}

-- Creates the watcher's stream if it is missing. Returns whether it created the stream.
function watchers.open(watcher)
  local key = keys.changes_prefix .. watcher
  if redis.call('EXISTS', key) == 1 then return false end
  redis.call('XADD', key, 'MAXLEN', 0, '*', 'opened', 1)
  redis.call('PEXPIRE', key, watchers.LIFE_MS)
  return true
end

-- Does nothing if the watcher has no stream. A watcher that is far behind gets only a 'stale'
-- notice, and then reads the job's record. A final status is always sent in full.
function watchers.tell_status(watcher, id, status, is_final)
  local key = keys.changes_prefix .. watcher
  local entry_id = is_final and '*' or bounded_streams.next_id(key, status, MAX_UNREAD_BYTES)
  local fields = entry_id and status or { 'stale', id }
  redis.call('XADD', key, 'NOMKSTREAM', entry_id or '*', unpack(fields))
end

-- Sends data that is stored nowhere else, such as the reply to a request. Creates the stream if it
-- is missing.
function watchers.send(watcher, fields)
  local key = keys.changes_prefix .. watcher
  redis.call('XADD', key, '*', unpack(fields))
  has_expiry[watcher] = has_expiry[watcher] or redis.call('PEXPIRE', key, watchers.LIFE_MS, 'NX')
end

-- Parses the watcher and the token from the caller field of a request's entry.
function watchers.caller_of(request)
  return string.match(request, '(%x+) (%d+)')
end

return watchers
