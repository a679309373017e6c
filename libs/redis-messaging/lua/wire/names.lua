-- Finds another stream or queue whose keys a name would share.
local groups = require('lib.groups')

local names = {}

local function set_of(words)
  local set = {}
  for word in string.gmatch(words, '%S+') do
    set[word] = true
  end
  return set
end

-- What follows a stream's base in the name of a helper key. See `StreamKeys` in src/wire.
local HELPERS = set_of('dlq-counts dlq-holds dlq-keeps dlq-versions scheduled lost removed-groups')
-- The same for the helpers that have a further part, such as a group's name.
local STREAM_OR_LIST_KINDS = set_of('redriven woken signalled bulk-reads')
local OTHER_KINDS = set_of(
  'retries history heads chains paused spared starts dedupe receipt suspended wakes waiters moved '
    .. 'generations unended notices lines slots types unknown-types activity late-lines for-newer'
)

-- These keys are in the name's own slot. One that the user's ACL hides can't be this app's.
function names.type_of(key)
  return redis.pcall('TYPE', key).ok or 'none'
end

local function holds_messages(key)
  local found = names.type_of(key)
  return found == 'stream' or found == 'list'
end

function names.has_tag(key)
  return string.find(key, '^[^{]*{[^}]+}') ~= nil
end

local function base_of(key)
  return names.has_tag(key) and key or '{' .. key .. '}'
end

-- "orders" and "{orders}" have the same helper keys. Returns the other of the two.
function names.alias_of(key)
  if not names.has_tag(key) then return base_of(key) end
  local inner = string.match(key, '^{(.+)}$')
  return inner and not names.has_tag(inner) and inner or nil
end

-- Whether a helper stream starts with an entry that lacks the field which all of ours have.
function names.is_foreign(key, field)
  local first = names.type_of(key) == 'stream'
    and redis.call('XRANGE', key, '-', '+', 'COUNT', 1)[1]
  for i = 1, first and #first[2] or 0, 2 do
    if first[2][i] == field then return false end
  end
  return first and true or false
end

-- An empty list has no key. Its private stream remains, with a group that has the queue's name.
local function is_queue(key)
  if names.type_of(key) == 'list' then return true end
  local jobs = base_of(key) .. ':jobs'
  if names.type_of(jobs) ~= 'stream' or names.is_foreign(jobs, '_queue.job') then return false end
  for _, group in ipairs(groups.of(jobs)) do
    if string.sub(key, -#group.name) == group.name then return true end
  end
  return false
end

local function is_used(key)
  return holds_messages(key) or is_queue(key)
end

local function owns_helper(owner, role, key, is_write)
  if role == 'jobs' then return is_queue(owner) end
  -- A dead-letter handler reads the dead letters as a stream.
  if role == 'dlq' then return is_write and is_used(owner) end
  local kind = string.match(role, '^([%l-]+):') or ''
  if STREAM_OR_LIST_KINDS[kind] then return is_used(owner) end
  -- The other helpers have other types, so a stream or a list at their key came first.
  local is_helper = HELPERS[role] or OTHER_KINDS[kind] or string.find(role, '^job:%d+-%d+$')
  return is_helper and not holds_messages(key) and is_used(owner)
end

-- Returns the key of the other stream or queue. The name that Redis held first keeps working.
function names.find_conflict(key, as_queue, is_write)
  local alias = names.alias_of(key)
  if not is_used(key) then
    if alias and is_used(alias) then return alias end
  elseif not as_queue and names.type_of(key) == 'none' then
    return key
  end
  for at in string.gmatch(key, '():') do
    local base, role = string.sub(key, 1, at - 1), string.sub(key, at + 1)
    for _, owner in ipairs(names.has_tag(base) and { base, names.alias_of(base) } or {}) do
      if owns_helper(owner, role, key, is_write) then return owner end
    end
  end
end

function names.describe_conflict(key, other)
  other = other == key and 'the queue of that name' or '"' .. other .. '"'
  return ('The name "' .. key .. '" would share keys in Redis with ' .. other)
    .. ', which is in use. Give one of them another name.'
end

return names
