-- Takes the messages that are ready, and that a read of new entries can't see.
--
-- Released messages come first, in stream order. Then three kinds take turns: due messages (retries
-- and the new heads of ordered keys), resumed messages, and suspended messages whose wait is over.
local attempts = require('store.attempts')
local blocked = require('states.blocked')
local budget = require('lib.budget')
local call = require('store.call')
local consumers = require('wire.consumers')
local delayed = require('states.delayed')
local dropped = require('states.dropped')
local journals = require('store.journals')
local letters = require('wire.letters')
local lists = require('lib.lists')
local moved = require('store.moved')
local ordered_keys = require('store.ordered_keys')
local pending = require('store.pending')
local refs = require('store.refs')
local released = require('states.released')
local resumed = require('states.resumed')
local skipped = require('store.skipped')
local transition = require('store.transition')
local keys = declare_keys('stream', 'retries', 'timers', 'notifications', 'for_newer')

local take = {}

local MAX_PER_TURN = 250

local to, taker, screen, taken, next_due_in

local function keep(messages)
  messages = transition(screen and screen(messages) or messages, to)
  if taker == call.consumer then journals.attach(messages) end
  for _, message in ipairs(messages) do
    if message.id == message.ref and refs.is_redriven(message.ref) then
      message.id = letters.get(message.entry, 'id')
      moved.add_missing(message.ref, message.id)
    end
    taken[#taken + 1] = message
  end
end

local function drop(message)
  budget.spend()
  message.job = false
  transition({ message }, dropped)
end

-- Takes one message at a time, since a consumer releases the entries that were too large for one
-- reply. Returns whether any are left.
local function take_released(stream, limit)
  while stream.key == keys.stream or redis.call('EXISTS', stream.key) == 1 do
    local row = redis.call('XPENDING', stream.key, call.group, '-', '+', 1, consumers.RELEASED)[1]
    if not row then return false end
    if #taken >= limit or not budget.is_left() then return true end
    local message = pending.name_row(row, stream.mark)
    message.id, message.state = message.ref, released
    if stream.key == keys.stream and skipped.has(message.id) then
      skipped.forget(message.id)
      drop(message)
    else
      keep(moved.identify({ message }))
    end
  end
  return false
end

-- Returns up to `count` due members of a sorted set of due times. If there are fewer, it also
-- updates `next_due_in`.
local function due_in(key, count)
  local time = call.time()
  local members = redis.call('ZRANGE', key, '-inf', '(' .. time, 'BYSCORE', 'LIMIT', 0, count)
  if #members == count then return members end
  local due = redis.call('ZRANGE', key, time, '(inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
  if due then next_due_in = math.min(next_due_in or math.huge, due - time + 1) end
  return members
end

-- Calls back with one page of a list after another, while the budget lasts.
local function in_pages(list, visit)
  local visited = 0
  while visited < #list and budget.is_left() do
    local size = budget.page_size(#list - visited)
    visit({ unpack(list, visited + 1, visited + size) })
    visited = visited + size
  end
end

-- `take_due`, `take_resumed` and `take_woken` each take up to `count` messages, and return whether
-- there may be more.

local function take_due(count)
  local due = due_in(keys.retries, count)
  in_pages(due, function(page)
    local messages = {}
    for _, ref in ipairs(page) do
      local message = pending.row(ref) or { ref = ref }
      local is_head = message.consumer == consumers.BLOCKED and ordered_keys.held_by(ref)
      message.id, message.state = ref, is_head and blocked or delayed
      if is_head or message.consumer == consumers.DELAYED then
        messages[#messages + 1] = message
      elseif message.consumer then
        budget.spend()
        delayed.leave({ message })
      else
        require('store.recovery').end_unlisted(ref)
      end
    end
    keep(moved.identify(messages))
  end)
  return #due > 0
end

local function take_resumed(count)
  local messages = {}
  repeat
    local wanted = budget.page_size(count - #messages)
    local page = resumed.read(wanted, taker)
    for _, message in ipairs(page) do
      messages[#messages + 1] = message
    end
  until #page < wanted or #messages == count or not budget.is_left()
  keep(messages)
  return #messages > 0
end

local function take_woken(count)
  if redis.call('EXISTS', keys.timers, keys.notifications) == 0 then return false end
  local suspended = require('states.suspended')
  local has_notifications = suspended.notify_waiters(count)
  local due, woken = due_in(keys.timers, count), {}
  in_pages(due, function(page)
    local messages = suspended.load(page)
    if #messages < #page then suspended.drop_timers(page) end
    for _, message in ipairs(messages) do
      woken[#woken + 1] = message
    end
  end)
  if #transition(woken, resumed) > 0 then take_resumed(#woken) end
  return has_notifications or #due > 0
end

-- Returns a function like `take_due`, which takes the messages that other processes have left for
-- one of these types, up to `room` in total.
local function take_for_types(types, room)
  return function(count)
    local left, messages =
      require('store.for_type').pop(types, budget.page_size(math.min(count, room))), {}
    for _, member in ipairs(left) do
      local message = pending.row(member.ref)
      if message and message.consumer == consumers.DELAYED and message.count == member.count then
        message.state, messages[#messages + 1] = delayed, message
      else
        budget.spend()
      end
    end
    keep(moved.identify(messages))
    room = room - #messages
    return #left > 0 and room > 0
  end
end

-- Older processes delay messages that need a newer version. This makes them due now, if this
-- consumer's version is high enough.
local function call_in_newer()
  local version = consumers.version_of(call.consumer)
  if version == 1 then return end
  local left = redis.call('ZRANGE', keys.for_newer, 0, version, 'BYSCORE', 'LIMIT', 0, 500)
  for _, ref in ipairs(left) do
    delayed.hasten(ref, call.time() - 1)
    redis.call('ZREM', keys.for_newer, ref)
  end
end

-- Takes up to `options.room` ready messages. The other options are:
--
-- - `to` and `consumer`: the state to move them to, and the consumer that holds that state's
--   entries.
-- - `free`: the most released messages to take.
-- - `turn`: decides which kind of message goes first.
-- - `types` and `type_room`: take up to `type_room` messages that were left for these types.
-- - `screen`: a function that filters the messages. If it is set, no released messages are taken.
--
-- Returns three values: the messages, each with its `entry`; what kind is left, which is
-- 'released', 'due' or nil; and the ms until more is due, if known.
function take.ready(options)
  to, taker, screen, taken, next_due_in = options.to, options.consumer, options.screen, {}, false
  for _, stream in ipairs(screen and {} or refs.streams()) do
    if take_released(stream, options.free) then return taken, 'released', 0 end
  end
  call_in_newer()
  local turns = { take_due, take_resumed, take_woken }
  if options.types then turns[#turns + 1] = take_for_types(options.types, options.type_room) end
  for _ = 1, options.turn % #turns do
    table.insert(turns, (table.remove(turns, 1)))
  end
  while #turns > 0 and #taken < options.room and budget.is_left() do
    local share = math.min(math.ceil((options.room - #taken) / #turns), MAX_PER_TURN)
    local turn = table.remove(turns, 1)
    if turn(share) then turns[#turns + 1] = turn end
  end
  if #turns > 0 then return taken, 'due', 0 end
  return taken, nil, next_due_in
end

-- Delivers these pending messages to the caller, and returns the messages that were delivered.
function take.these(messages)
  to, taker, screen, taken = require('states.running'), call.consumer, nil, {}
  keep(messages)
  return taken
end

-- The `TakenEntries` for messages that have been delivered to the caller.
function take.entries_of(messages)
  local values, size = {}, 0
  for i = 1, #messages do
    local message = messages[i]
    local fields = message.entry
    values[size + 1], values[size + 2], values[size + 3] = message.ref, message.count, #fields
    for at = 1, #fields do
      values[size + 3 + at] = fields[at]
    end
    size = size + 3 + #fields
  end
  if size == 0 or not journals.may_exist() then return { values } end
  journals.attach(lists.lacking(messages, 'lines'))
  return { values, attempts.read(messages), lists.pluck(messages, 'lines') }
end

return take
