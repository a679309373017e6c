/** Lua that finds another stream or queue whose keys a name would share. It needs `BASICS`. */
export const RIVAL_NAME = `
-- These keys are in the name's own slot. One that the user's ACL hides can't be this app's.
local function type_of(key)
  return redis.pcall('TYPE', key).ok or 'none'
end

local function holds_messages(key)
  local found = type_of(key)
  return found == 'stream' or found == 'list'
end

local function has_tag(key)
  return string.find(key, '^[^{]*{[^}]+}') ~= nil
end

local function base_of(key)
  return has_tag(key) and key or '{' .. key .. '}'
end

-- "orders" and "{orders}" have the same helper keys.
local function twin_of(key)
  if not has_tag(key) then return base_of(key) end
  local inner = string.match(key, '^{(.+)}$')
  return inner and not has_tag(inner) and inner or nil
end

-- Whether a helper stream starts with an entry that lacks the field which all its entries have.
local function is_foreign(key, field)
  local first = type_of(key) == 'stream' and redis.call('XRANGE', key, '-', '+', 'COUNT', 1)[1]
  for i = 1, first and #first[2] or 0, 2 do
    if first[2][i] == field then return false end
  end
  return first and true or false
end

-- An empty list has no key. Its jobs stream remains, with a group that has the queue's name.
local function is_queue(key)
  if type_of(key) == 'list' then return true end
  local jobs = base_of(key) .. ':jobs'
  if type_of(jobs) ~= 'stream' or is_foreign(jobs, '_queue.job') then return false end
  for _, found in ipairs(groups_of(jobs)) do
    if string.sub(key, -#found.name) == found.name then return true end
  end
  return false
end

local function is_used(key)
  return holds_messages(key) or is_queue(key)
end

local function owns_helper(owner, role, key, is_write)
  if role == 'jobs' then return is_queue(owner) end
  -- Reading the dead letters as a stream is what a dead-letter handler does.
  if role == 'dlq' then return is_write and is_used(owner) end
  local kind = string.match(role, '^([%l-]+):') or ''
  if kind == 'redriven' or kind == 'woken' or kind == 'signalled' or kind == 'bulk-reads' then return is_used(owner) end
  -- The others are of other types, so a stream or list there is known to have come first.
  local is_helper = role == 'dlq-counts' or role == 'dlq-holds' or role == 'dlq-keeps' or role == 'dlq-versions' or role == 'scheduled' or role == 'lost' or role == 'removed-groups'
    or string.find(' retries history heads chains paused spared starts dedupe receipt ', ' ' .. kind .. ' ', 1, true)
    or string.find(' suspended wakes waiters moved generations unended notices lines slots types unknown-types activity late-lines for-newer ', ' ' .. kind .. ' ', 1, true)
    or string.find(role, '^job:%d+-%d+$')
  return is_helper and not holds_messages(key) and is_used(owner)
end

-- Returns the key of the other stream or queue. The name that Redis held first keeps working.
local function rival_of(key, as_queue, is_write)
  local twin = twin_of(key)
  if not is_used(key) then
    if twin and is_used(twin) then return twin end
  elseif not as_queue and type_of(key) == 'none' then
    return key
  end
  for at in string.gmatch(key, '():') do
    local base, role = string.sub(key, 1, at - 1), string.sub(key, at + 1)
    for _, owner in ipairs(has_tag(base) and { base, twin_of(base) } or {}) do
      if owns_helper(owner, role, key, is_write) then return owner end
    end
  end
end

local function name_clash(key, rival)
  local other = rival == key and 'the queue of that name' or '"' .. rival .. '"'
  return 'The name "' .. key .. '" would share keys in Redis with ' .. other .. ', which is in use. Give one of them another name.'
end
`;
