-- The keys of an ordered group. Each busy key has a chain of message ids, and only the first one,
-- its head, may run.
--
-- `heads` maps each head to its key. In `chains`, `tail:<key>` is the last id of a key's chain, and
-- `next:<id>` is the id that follows `<id>`.
local clock = require('lib.clock')
local flat = require('lib.flat')
local lists = require('lib.lists')
local keys = declare_keys('heads', 'chains', 'retries')

local ordered_keys = {}

function ordered_keys.are_in_use()
  return redis.call('EXISTS', keys.heads) == 1
end

-- Whether both hashes exist, as they do while any key is busy.
function ordered_keys.are_whole()
  return redis.call('EXISTS', keys.heads, keys.chains) == 2
end

-- The message's key, if it is a head.
function ordered_keys.held_by(id)
  return redis.call('HGET', keys.heads, id)
end

function ordered_keys.is_busy(key)
  return redis.call('HEXISTS', keys.chains, 'tail:' .. key) == 1
end

function ordered_keys.has_followers(id)
  return redis.call('HEXISTS', keys.chains, 'next:' .. id) == 1
end

function ordered_keys.follower_of(id)
  return redis.call('HGET', keys.chains, 'next:' .. id)
end

-- The next cursor, and a page of the ids that are in any chain.
function ordered_keys.scan(cursor)
  local next_cursor, links = unpack(redis.call('HSCAN', keys.chains, cursor, 'COUNT', 100))
  local ids = {}
  for i = 1, #links, 2 do
    ids[#ids + 1] = string.match(links[i], '^next:(.*)') or links[i + 1]
  end
  return next_cursor, ids
end

-- Removes the message that follows `id` from its chain, and returns whether it did. `fields` are
-- the follower's. Only consumers know which field holds the key, so every field's value is tried.
function ordered_keys.unlink_follower(id, fields)
  local follower = ordered_keys.follower_of(id)
  local behind = ordered_keys.follower_of(follower)
  if behind then
    redis.call('HSET', keys.chains, 'next:' .. id, behind)
    return redis.call('HDEL', keys.chains, 'next:' .. follower) == 1
  end
  for i = 2, #fields, 2 do
    local tail_field = 'tail:' .. fields[i]
    if redis.call('HGET', keys.chains, tail_field) == follower then
      redis.call('HSET', keys.chains, tail_field, id)
      return redis.call('HDEL', keys.chains, 'next:' .. id) == 1
    end
  end
  return false
end

function ordered_keys.sample_heads(count)
  return redis.call('HRANDFIELD', keys.heads, count)
end

-- What `ordered_keys.join` has gathered: each key's last id, the set of the ids that have got a
-- follower, and the values for the two hashes.
local tails, is_followed, new_heads, new_links = {}, {}, {}, {}

-- Puts a message in its key's chain, at the next `ordered_keys.flush`. Returns whether it is the
-- head.
function ordered_keys.join(id, key)
  local tail_field = 'tail:' .. key
  local tail = tails[key] or redis.call('HGET', keys.chains, tail_field)
  if tail then
    -- An entry that another program acknowledged can be read again. It keeps its place.
    if redis.call('HEXISTS', keys.heads, id) == 1 then return true end
    if tail == id or is_followed[id] or ordered_keys.has_followers(id) then return false end
    is_followed[tail] = true
    flat.append(new_links, 'next:' .. tail, id)
  else
    flat.append(new_heads, id, key)
  end
  flat.append(new_links, tail_field, id)
  tails[key] = id
  return not tail
end

function ordered_keys.flush()
  lists.call('HSET', keys.chains, new_links)
  lists.call('HSET', keys.heads, new_heads)
  tails, is_followed, new_heads, new_links = {}, {}, {}, {}
end

-- For each message that is a head, makes its follower the new head, and adds the follower to
-- `retries`, due at once. Returns whether there is any new head.
function ordered_keys.pass_on(messages)
  local links = lists.pluck(messages, 'id', 'next:')
  local held = lists.call('HMGET', keys.heads, lists.pluck(messages, 'id'))
  local followers, due = lists.call('HMGET', keys.chains, links), tostring(clock.now() - 1)
  local old_heads, old_links, next_heads, due_times = {}, {}, {}, {}
  for i, key in ipairs(held) do
    local follower = followers[i]
    if key then
      old_heads[#old_heads + 1] = messages[i].id
      old_links[#old_links + 1] = follower and links[i] or 'tail:' .. key
    end
    if key and follower then
      flat.append(next_heads, follower, key)
      flat.append(due_times, due, follower)
    end
  end
  lists.call('HDEL', keys.heads, old_heads)
  lists.call('HDEL', keys.chains, old_links)
  lists.call('HSET', keys.heads, next_heads)
  lists.call('ZADD', keys.retries, due_times)
  return #next_heads > 0
end

function ordered_keys.drop_all()
  redis.call('UNLINK', keys.heads, keys.chains)
end

return ordered_keys
