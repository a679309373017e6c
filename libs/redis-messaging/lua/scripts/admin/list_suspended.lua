#!lua flags=no-writes
-- Reads a page of a group's suspended messages. It uses an index, so the cost doesn't grow with the
-- number of messages.
--
-- The waiters' index lists messages by signal name, and by version if that is above 1. The timers
-- list every suspended message, soonest first. For the waiters' index, a cursor is a member of that
-- index. For the timers, it is a due time, a space and an id.
--
-- Arguments: a cursor ('' at first), a limit, the only version to list (0 for any), and the start
-- of the stored names of the signals to list ('' for any).
-- Result: the cursor to go on from (nil at the end), and a `SuspendedRow` for each message.
local budget = require('lib.budget')
local call = require('store.call')
local clock = require('lib.clock')
local jobs = require('store.jobs')
local letters = require('wire.letters')
local lists = require('lib.lists')
local suspended = require('states.suspended')
local versions = require('wire.versions')
local keys = declare_keys('suspended', 'timers', 'waiters')

local after, limit, version = call.args[1], tonumber(call.args[2]), tonumber(call.args[3])
local signal_start = call.args[4] ~= '' and call.args[4]
local index_start = signal_start or version > 1 and versions.mark(version)

-- The rank of the first timer after the cursor. The cursor's message may have woken, so ZRANK can't
-- be used. Many messages may share its due time, so this does a binary search among them.
local function rank_after(due, id)
  local low = redis.call('ZCOUNT', keys.timers, '-inf', '(' .. due)
  local high = redis.call('ZCOUNT', keys.timers, '-inf', due)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if redis.call('ZRANGE', keys.timers, middle, middle)[1] <= id then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

-- This function and the next return up to `count` places, each with a `cursor` and a message's
-- `id`.

local function places_by_time(count)
  local first, places = after == '' and 0 or rank_after(string.match(after, '(%S+) (.*)')), {}
  local rows = redis.call('ZRANGE', keys.timers, first, first + count - 1, 'WITHSCORES')
  for i = 1, #rows, 2 do
    places[#places + 1] = { cursor = rows[i + 1] .. ' ' .. rows[i], id = rows[i] }
  end
  return places
end

local function places_in_index(count)
  local from, places = after == '' and '[' .. index_start or '(' .. after, {}
  local to = '(' .. index_start .. '~'
  local members = redis.call('ZRANGE', keys.waiters, from, to, 'BYLEX', 'LIMIT', 0, count)
  for i, member in ipairs(members) do
    local signal, id = string.match(member, '^(.*%])(%d+%-%d+)$')
    places[i] = { cursor = member, id = id, signal = signal }
  end
  return places
end

-- A message that waits for several signals of this name is listed once, under the first signal.
local function is_wanted(message, place)
  if version > 0 and (versions.of(message.journal) or 1) ~= version then return false end
  for _, signal in ipairs(signal_start and message.signals or {}) do
    if string.sub(signal, 1, #signal_start) == signal_start then return signal == place.signal end
  end
  return true
end

-- Version 1 has no index, but the number of its messages is known. So a first page can stop as soon
-- as it has found them all.
local left = math.huge
if version == 1 and after == '' then
  local marked = redis.call('ZLEXCOUNT', keys.waiters, versions.range_of_marks())
  left = redis.call('HLEN', keys.suspended) - marked
end

local rows = {}
while #rows < limit and budget.is_left() do
  local places = #rows < left and (index_start and places_in_index or places_by_time)(limit - #rows)
  if not (places and places[1]) then return call.reply({ false, rows }) end
  for _, place in ipairs(places) do
    if not budget.is_left() then break end
    budget.spend()
    after = place.cursor
    local message = suspended.load({ place.id })[1]
    if message and is_wanted(message, place) then
      local _, signals = lists.partition(message.signals, versions.is_mark)
      local due, idle =
        suspended.due_time_of(message.id), clock.now() - (message.since or clock.now())
      rows[#rows + 1] =
        { after, letters.fields_for(message), signals, due, idle, jobs.own_id_of(message.id) }
    end
  end
end
return call.reply({ after, rows })
