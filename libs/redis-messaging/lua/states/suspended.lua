-- The message waits for a signal, a time or its children. Its entry is acknowledged, and the
-- message is stored in:
--
-- - `suspended`, a hash with a packed copy of each message, by id.
-- - `timers`, a sorted set of the time when each message is due.
-- - `waiters`, a sorted set with `<signal><id>` for each signal that a message waits for.
-- - `notifications`, a list of the signals that have come, whose waiters are not yet due.
local budget = require('lib.budget')
local call = require('store.call')
local clock = require('lib.clock')
local contents = require('store.contents')
local flat = require('lib.flat')
local generations = require('store.generations')
local jobs = require('store.jobs')
local journal = require('wire.journal')
local lists = require('lib.lists')
local moved = require('store.moved')
local signals = require('wire.signals')
local versions = require('wire.versions')
local waits = require('store.waits')
local keys = declare_keys('suspended', 'timers', 'waiters', 'notifications')

local suspended = { name = 'suspended', yields_to_cancel = true }

local function pack(message)
  return cmsgpack.pack({
    id = message.id,
    fields = message.fields,
    packed = message.packed,
    steps = message.journal,
    signals = message.signals,
    since = message.since,
  })
end

-- Makes a message, with its contents, from a value of the hash.
function suspended.unpack(packed)
  local message = cmsgpack.unpack(packed)
  message.state, message.journal = suspended, message.steps
  return message
end

-- Returns the suspended messages among these ids.
function suspended.load(ids)
  local messages = {}
  for _, packed in ipairs(lists.call('HMGET', keys.suspended, ids)) do
    if packed then
      budget.spend({ packed })
      messages[#messages + 1] = suspended.unpack(packed)
    end
  end
  return messages
end

function suspended.has(id)
  return redis.call('HEXISTS', keys.suspended, id) == 1
end

local function remove(messages)
  local ids, members = lists.pluck(messages, 'id'), {}
  for _, message in ipairs(messages) do
    for _, signal in ipairs(message.signals) do
      members[#members + 1] = signal .. message.id
    end
  end
  lists.call('ZREM', keys.waiters, members)
  lists.call('ZREM', keys.timers, ids)
  lists.call('HDEL', keys.suspended, ids)
end

local function places_of(messages)
  local places = {}
  for i = 1, #messages do
    places[i] = moved.SUSPENDED
  end
  return places
end

-- Sets the message's `due` time and its `signals`. A wait may have ended since its run checked it.
local function read_waits(message)
  local time = call.time()
  message.signals = {}
  for _, wait in ipairs(message.waits) do
    local ended_at, signal = waits.end_of(wait, time, message.journal)
    if signal then signals.keep(waits.signal_key(signal)) end
    if ended_at then
      local open_sets = wait.token and journal.count_open_sets(message.journal) or 0
      message.due = math.min(message.due, time - 1 + waits.gathering_time(open_sets))
    else
      message.due = math.min(message.due, wait.deadline or math.huge)
    end
    for _, name in ipairs(wait.signals) do
      table.insert(message.signals, name)
    end
  end
  local version = journal.number_of(message.journal, 'version') or 1
  if version > 1 then table.insert(message.signals, versions.mark(version)) end
end

-- Each message has its `waits`, `new_lines` for its journal, and the latest time that it is `due`.
function suspended.enter(messages)
  local entering, by_id = {}, {}
  for _, message in ipairs(contents.load(messages)) do
    if not message.is_trimmed then entering[#entering + 1] = message end
  end
  -- A replay and a redrive can make two copies of one message. Their journals are merged here.
  local duplicates = suspended.load(lists.pluck(entering, 'id'))
  remove(duplicates)
  for _, duplicate in ipairs(duplicates) do
    by_id[duplicate.id] = duplicate
  end
  for _, message in ipairs(entering) do
    generations.note_if_replay(message)
    local earlier = by_id[message.id] and by_id[message.id].journal or ''
    message.journal, message.since = earlier .. message.journal .. message.new_lines, clock.now()
    read_waits(message)
    by_id[message.id] = message
  end

  local copies, timers, waiters = {}, {}, {}
  for _, message in ipairs(entering) do
    if by_id[message.id] == message then
      flat.append(copies, message.id, pack(message))
      flat.append(timers, message.due, message.id)
      for _, signal in ipairs(message.signals) do
        flat.append(waiters, '0', signal .. message.id)
      end
    end
  end
  lists.call('ZADD', keys.waiters, waiters)
  lists.call('HSET', keys.suspended, copies)
  moved.set(entering, places_of(entering))
  lists.call('ZADD', keys.timers, timers)
end

function suspended.leave(messages)
  remove(messages)
  moved.forget(messages, places_of(messages))
end

function suspended.update_jobs(messages)
  for _, message in ipairs(messages) do
    jobs.update(message.job, 'state', 'suspended')
  end
  jobs.note_moved(messages)
end

function suspended.add_lines(message, lines)
  message.journal = message.journal .. lines
  redis.call('HSET', keys.suspended, message.id, pack(message))
end

function suspended.due_time_of(id)
  return redis.call('ZSCORE', keys.timers, id)
end

-- Makes messages due now, or within `delay` ms. Returns how many of them were due later than that.
function suspended.make_due(ids, delay)
  if #ids == 0 then return 0 end
  local values, due = {}, tostring(call.time() - 1 + (delay or 0))
  for _, id in ipairs(ids) do
    flat.append(values, due, id)
  end
  return redis.call('ZADD', keys.timers, 'XX', 'LT', 'CH', unpack(values))
end

-- Makes up to `limit` messages due whose signal has been sent. One signal may have any number of
-- waiters. Returns whether more may be left.
function suspended.notify_waiters(limit)
  local members, ids, finished = {}, {}, 0
  for _, signal in ipairs(redis.call('LRANGE', keys.notifications, 0, limit - 1)) do
    budget.spend()
    local room = limit - #members
    local found = redis.call(
      'ZRANGE',
      keys.waiters,
      '[' .. signal,
      '(' .. signal .. ':',
      'BYLEX',
      'LIMIT',
      '0',
      room + 1
    )
    for i = 1, math.min(#found, room) do
      members[#members + 1], ids[#ids + 1] = found[i], string.sub(found[i], #signal + 1)
    end
    if #found > room then break end
    finished = finished + 1
  end
  suspended.make_due(ids)
  lists.call('ZREM', keys.waiters, members)
  if finished > 0 then redis.call('LTRIM', keys.notifications, finished, -1) end
  return redis.call('EXISTS', keys.notifications) == 1
end

-- Removes timers whose message has gone.
function suspended.drop_timers(ids)
  lists.call('ZREM', keys.timers, ids)
end

-- If messages have lost their timers, makes those in a random sample due now. Returns whether any
-- timer was missing.
function suspended.rebuild_timers()
  if redis.call('ZCARD', keys.timers) >= redis.call('HLEN', keys.suspended) then return false end
  for _, id in ipairs(redis.call('HRANDFIELD', keys.suspended, 500)) do
    redis.call('ZADD', keys.timers, 'NX', call.time() - 1, id)
  end
  return true
end

return suspended
