-- Finds another stream or queue whose keys a name would share.
local groups = require('lib.groups')

local names = {}

-- What follows a stream's base in the name of each helper key. See `StreamKeys` in src/wire. These
-- are lists of words and not tables, which Redis would build at every call.
local STREAM_HELPERS = 'dlq-counts dlq-holds dlq-keeps dlq-versions scheduled lost removed-groups'
-- A colon and a group's name follow these. Some have a further part.
local GROUP_STREAMS = 'redriven woken bulk-reads'
local GROUP_LISTS = 'signalled starts key-starts'
local GROUP_HELPERS = [[
  retries history heads chains paused spared suspended wakes waiters moved generations unended
  notices lines turns line-state lines-in-use slots types unknown-types activity late-lines
  rules for-type for-newer salts read-count batch-slots tripped latest-runs
]]

local function is_among(word, words)
  if not string.find(words, word, 1, true) then return false end
  for each in string.gmatch(words, '%S+') do
    if each == word then return true end
  end
  return false
end

-- Whether it is a helper key that ends in an id. The patterns are narrow, so that a name such as
-- `orders:children:created` stays free.
local function is_helper_with_id(kind, id)
  if kind == 'dedupe' or kind == 'receipt' or kind == 'own-id' then return true end
  if kind == 'job' then return string.find(id, '^%d+-%d+$') end
  if kind == 'signal' then return string.find(id, '^%["') end
  if kind == 'wake' or kind == 'changes' then return #id == 12 and string.find(id, '^%x+$') end
  if kind == 'children' then return #(string.match(id, '%.(%x+)$') or '') == 12 end
  return kind == 'scheduled' and (id == 'outbox' or #id > 16 and string.find(id, '^[ok][%xk]+$'))
end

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
local function has_queue_group(key)
  local jobs = base_of(key) .. ':jobs'
  if names.type_of(jobs) ~= 'stream' or names.is_foreign(jobs, '_queue.job') then return false end
  for _, group in ipairs(groups.of(jobs)) do
    if string.sub(key, -#group.name) == group.name then return true end
  end
  return false
end

local function is_queue(key)
  return names.type_of(key) == 'list' or has_queue_group(key)
end

function names.is_used(key)
  return holds_messages(key) or has_queue_group(key)
end

-- Whether `key`, which is the owner's base and `role`, is one of the owner's helper keys.
local function owns_helper(owner, role, key, is_write)
  if role == 'jobs' then return is_queue(owner) end
  -- A dead-letter handler reads the dead letters as a stream.
  if role == 'dlq' then return is_write and names.is_used(owner) end
  local kind, id = string.match(role, '^([%l-]+):(.*)')
  -- A stream or a list at the key of a helper of another type came first, and keeps working.
  local is_helper
  if not kind then
    is_helper = is_among(role, STREAM_HELPERS) and not names.is_used(key)
  elseif is_among(kind, GROUP_HELPERS) or is_helper_with_id(kind, id) then
    is_helper = not names.is_used(key)
  elseif is_among(kind, GROUP_LISTS) then
    is_helper = names.type_of(key) ~= 'stream'
  else
    is_helper = is_among(kind, GROUP_STREAMS)
  end
  return is_helper and names.is_used(owner)
end

-- Returns the key of the other stream or queue. The name that Redis held first keeps working.
function names.find_conflict(key, as_queue, is_write)
  local alias = names.alias_of(key)
  if not names.is_used(key) then
    if alias and names.is_used(alias) then return alias end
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

local function find_key(base, kinds, ending, test)
  for kind in string.gmatch(kinds, '%S+') do
    local key = base .. ':' .. kind .. ending
    if test(key, kind) then return key end
  end
end

-- For a name that is not in use yet: another stream or queue that has one of its helper keys.
function names.find_taken_helper(key)
  if names.is_used(key) then return end
  return find_key(base_of(key), STREAM_HELPERS, '', names.is_used)
end

-- The same for a new group. An earlier group of that name may have left its own streams and lists.
function names.find_taken_group_helper(key, group)
  local base, ending = base_of(key), ':' .. group
  local own_fields = { redriven = '_dlq.id', woken = 'woken' }
  return find_key(base, GROUP_HELPERS, ending, names.is_used)
    or find_key(base, GROUP_LISTS, ending, function(helper)
      return names.type_of(helper) == 'stream' or has_queue_group(helper)
    end)
    or find_key(base, GROUP_STREAMS, ending, function(helper, kind)
      return is_queue(helper) or names.is_foreign(helper, own_fields[kind])
    end)
end

function names.describe_conflict(key, other)
  other = other == key and 'the queue of that name' or '"' .. other .. '"'
  return ('The name "' .. key .. '" would share keys in Redis with ' .. other)
    .. ', which is in use. Give one of them another name.'
end

return names
