-- The message is ready, and waits in a queue of a group that has priorities, fair keys or shared
-- limits. `store.dispatch` decides which message leaves next.
--
-- The pending list says which messages are queued. The rest is an index, which can be rebuilt:
--
-- - `queues`, a sorted set with a member for each message. See `wire.queue_members`.
-- - The order of the queues. See `store.round_robin`.
-- - `queue_state`, a hash. `rules` and `options` say what the index was built for, and `rebuild` is
--   the cursor of a rebuild in progress. Each priority has a field that counts how often it has
--   been passed over. Each retried or redriven message has a field, named by its ref, with the time
--   when it joined its queue.
-- - `queues_in_use`, a string that exists while any consumer takes from the queues.
local budget = require('lib.budget')
local call = require('store.call')
local claims = require('store.claims')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local lists = require('lib.lists')
local queue_members = require('wire.queue_members')
local refs = require('store.refs')
local round_robin = require('store.round_robin')
local slots = require('store.slots')
local keys = declare_keys('queues', 'queue_state', 'queues_in_use', 'attempts')

local queued = { name = 'queued', is_pending = true }

-- A consumer with queues takes at least once a second, and each take renews `queues_in_use`.
local IN_USE_MS = '5000'
local REBUILD_PAGE = 500
-- A process that stores no rules can keep adding members in a different layout. To avoid constant
-- rebuilds, such a mismatch triggers a rebuild at most this often.
local REBUILD_PAUSE_MS = 5000
local MAX_PAGE = 64

-- The rules that name the queues. Before `enter`, a script sets them with `queued.prepare`.
local layout

local function layout_text(rules)
  return tostring(rules.hasPriorities) .. ' ' .. (rules.by or '')
end

-- All the rules that the index depends on. A key's limits decide when its queues are served.
local function options_text(rules)
  local rate = rules.keyRateLimit or { max = 0, per = 0 }
  return table.concat({ rules.keyConcurrency or 0, rate.max, rate.per, layout_text(rules) }, ' ')
end

local function stored_layout()
  local text = redis.call('HGET', keys.queue_state, 'rules') or ''
  local has_priorities, by = string.match(text, '^(%a+) (.*)')
  return by and { hasPriorities = has_priorities == 'true', by = by ~= '' and by or nil }
end

local function store_rules(rules)
  redis.call('HSET', keys.queue_state, 'rules', layout_text(rules), 'options', options_text(rules))
end

-- What `add` has buffered for `store`: the arguments of ZADD and their count, the queues that got a
-- message by priority, and the same queues as a set.
local members, size, joined, has_joined = {}, 0, {}, {}

local function add(ref, count, fields, runs_again)
  local queue, priority = queue_members.queue_of(fields, layout, runs_again)
  local prefix = queue
  if runs_again then
    -- HSETNX keeps the original join time during a rebuild, so the order doesn't change.
    redis.call('HSETNX', keys.queue_state, ref, string.format('%d', clock.tick()))
    prefix = queue .. '@' .. redis.call('HGET', keys.queue_state, ref)
  end
  members[size + 1], members[size + 2] = '0', queue_members.format(prefix, ref, count)
  size = size + 2
  if has_joined[queue] then return end
  local queues = joined[priority] or {}
  has_joined[queue], joined[priority], queues[#queues + 1] = true, queues, queue
end

local function add_pending(ref, count, fields)
  local runs_again = refs.is_redriven(ref)
    or count > 1 and redis.call('HEXISTS', keys.attempts, ref) == 1
  add(ref, count == 1 and '1' or string.format('%d', count), fields, runs_again)
end

local function store()
  lists.call('ZADD', keys.queues, members)
  for _, queues in pairs(joined) do
    round_robin.add(queues)
  end
  members, size, joined, has_joined = {}, 0, {}, {}
end

function queued.enter(messages)
  claims.deliver(lists.lacking(messages, 'entry'), consumers.QUEUED)
  for _, message in ipairs(messages) do
    if message.entry then add_pending(message.ref, message.count, message.entry) end
  end
  store()
end

-- `enter` for entries that a read has just delivered to the reserved consumer. `rules` are the
-- caller's, which count only if the group has no queues yet.
function queued.enter_read(entries, rules)
  if #entries == 0 then return end
  if redis.call('EXISTS', keys.queues, keys.queue_state) == 0 then store_rules(rules) end
  layout = stored_layout() or rules
  for i = 1, #entries do
    add(entries[i][1], '1', entries[i][2], false)
  end
  store()
end

-- A message's queue is worked out from its entry. If the entry was trimmed, the member stays until
-- a dispatch finds that it is stale.
local function remove_by_ref(ref)
  layout = layout or stored_layout()
  local entry, joined_at = refs.entry(ref), redis.call('HGET', keys.queue_state, ref)
  if joined_at then redis.call('HDEL', keys.queue_state, ref) end
  if not (entry and layout) then return end
  local queue = queue_members.queue_of(entry[2], layout, joined_at)
  local start = queue_members.format(joined_at and queue .. '@' .. joined_at or queue, ref, '')
  redis.call('ZREMRANGEBYLEX', keys.queues, queue_members.range_of(start))
  if redis.call('ZLEXCOUNT', keys.queues, queue_members.range_of(queue)) == 0 then
    round_robin.remove(queue)
  end
end

-- A message from `queued.shift` has its `member`, and the dispatch updates the round-robin order
-- itself. Any other message is looked up by its ref.
function queued.leave(messages)
  local shifted = lists.having(messages, 'member')
  lists.call('ZREM', keys.queues, lists.pluck(shifted, 'member'))
  lists.call('HDEL', keys.queue_state, lists.pluck(lists.having(shifted, 'may_have_run'), 'ref'))
  for _, message in ipairs(shifted == messages and {} or lists.lacking(messages, 'member')) do
    remove_by_ref(message.ref)
  end
end

-- For each queue in which `shift` has left members: the page that it loaded, and the index of the
-- next member in that page (default 2).
local pages, positions = {}, {}

-- Returns a queue's next message, or nil, and whether another follows. The message stays in the
-- queue until it leaves the state. It may be stale, unless `queued.prepare` has ruled that out.
function queued.shift(queue)
  local page, at = pages[queue], positions[queue] or 2
  if page and at < #page then
    positions[queue] = at + 1
  else
    -- A page's last member is read again with the next page, to learn whether another follows.
    local from, to = queue_members.range_of(queue)
    local count = page and math.min(#page * 2, MAX_PAGE) or '2'
    if page then
      from, positions[queue] = '[' .. page[at], 2
    end
    page, at = redis.call('ZRANGE', keys.queues, from, to, 'BYLEX', 'LIMIT', '0', count), 1
    pages[queue] = page[2] and page
  end
  local member = page[at]
  if not member then return nil, false end
  local ref, count, is_redriven = queue_members.parse(member, queue)
  local message = {
    ref = ref,
    id = ref,
    state = queued,
    count = count,
    member = member,
    may_have_run = is_redriven or count > 1,
  }
  return message, page[at + 1] ~= nil
end

-- Adds a page of the pending list to the index, from the ref `cursor`. Returns the next cursor.
local function rebuild_page(cursor)
  for _, stream in ipairs(refs.streams()) do
    local key, after = refs.split(cursor)
    if stream.key == key or stream.mark ~= '' then
      local from = '(' .. (stream.key == key and after or '0-0')
      local rows =
        redis.call('XPENDING', stream.key, call.group, from, '+', REBUILD_PAGE, consumers.QUEUED)
      for i, row in ipairs(rows) do
        local ref, count = stream.mark .. row[1], row[4]
        local entry = refs.entry(ref)
        budget.spend(entry and entry[2])
        add_pending(ref, count, entry and entry[2] or {})
        if i == REBUILD_PAGE or not budget.is_left() then return ref end
      end
    end
  end
end

-- Makes the index match the group's rules and the `count` of queued messages in the pending list.
-- If the rules have changed or part of the index was deleted, it is rebuilt, one page per call.
--
-- Returns whether the index is complete, and whether it is known to have no stale member.
function queued.prepare(rules, count)
  layout = rules
  local built_for, options, cursor, rebuilt_at =
    unpack(redis.call('HMGET', keys.queue_state, 'rules', 'options', 'rebuild', 'rebuilt'))
  local indexed, is_mixed = redis.call('ZCARD', keys.queues), built_for ~= layout_text(rules)
  local is_damaged = indexed < count
    or indexed > 0 and round_robin.is_empty() and not slots.are_in_use()
    or is_mixed and clock.now() > (rebuilt_at or 0) + REBUILD_PAUSE_MS
  if options ~= options_text(rules) or is_damaged and not cursor then
    if indexed > 0 or count > 0 then
      redis.call('UNLINK', keys.queues)
      round_robin.drop_all()
      cursor = '0-0'
    end
    store_rules(rules)
  end
  if not cursor then return true, indexed == count and not is_mixed end

  cursor = rebuild_page(cursor)
  store()
  if cursor then
    redis.call('HSET', keys.queue_state, 'rebuild', cursor)
  else
    redis.call('HDEL', keys.queue_state, 'rebuild')
    redis.call('HSET', keys.queue_state, 'rebuilt', clock.now())
  end
  return not cursor, false
end

-- How often each priority has been passed over since its last start.
function queued.passes()
  return redis.call('HMGET', keys.queue_state, '1', '2', '3')
end

function queued.store_passes(high, normal, low)
  redis.call('HSET', keys.queue_state, '1', high, '2', normal, '3', low)
end

function queued.is_empty()
  return redis.call('EXISTS', keys.queues) == 0
end

-- For a group with neither priorities nor keys: whether any message waits for its first run.
function queued.has_new()
  local queue = queue_members.queue_of({}, layout, false)
  return redis.call('ZLEXCOUNT', keys.queues, queue_members.range_of(queue)) > 0
end

-- The limit on each key's slots that the queues were built for, or 0.
function queued.key_concurrency()
  return tonumber(string.match(redis.call('HGET', keys.queue_state, 'options') or '0', '%d+'))
end

function queued.count_of_key(key)
  local count = 0
  for _, queue in ipairs(queue_members.queues_of(key, stored_layout())) do
    count = count + redis.call('ZLEXCOUNT', keys.queues, queue_members.range_of(queue))
  end
  return count
end

-- Call it once the queues are empty, so that an idle group keeps no keys.
function queued.forget_state()
  redis.call('DEL', keys.queue_state)
end

-- `scripts.consumer.renew` reads the value to learn whether running messages hold slots.
function queued.note_in_use(has_slots)
  redis.call('SET', keys.queues_in_use, has_slots and 'slots' or 'turns', 'PX', IN_USE_MS)
end

function queued.are_in_use()
  return redis.call('EXISTS', keys.queues_in_use) == 1
end

function queued.drop_all()
  redis.call('UNLINK', keys.queues, keys.queue_state)
  round_robin.drop_all()
  slots.drop_all()
end

return queued
