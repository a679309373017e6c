-- Goes through many of a group's messages, a page for each call. Messages are as `find` gives them.
-- A cursor is '' at first, and false at the end.
local blocked = require('states.blocked')
local budget = require('lib.budget')
local call = require('store.call')
local clock = require('lib.clock')
local find = require('store.find')
local flat = require('lib.flat')
local groups = require('lib.groups')
local ids = require('lib.ids')
local letters = require('wire.letters')
local moved = require('store.moved')
local ordered_keys = require('store.ordered_keys')
local pending = require('store.pending')
local position = require('store.position')
local queued = require('states.queued')
local refs = require('store.refs')
local skipped = require('store.skipped')
local suspended = require('states.suspended')
local unread = require('states.unread')
local walk = require('lib.walk')
local keys = declare_keys('stream', 'redriven', 'suspended', 'moved')

local scan = {}

local PENDING_PAGE = 200

-- Runs one page of a scan that has several parts. Each part takes its own cursor and returns the
-- next. The combined cursor is `<part>/<cursor>`.
local function in_parts(parts, cursor, ...)
  local index, inner = string.match(cursor, '^(%d+)/(.*)')
  index = tonumber(index or 1)
  inner = parts[index](inner or '', ...)
  if inner then return index .. '/' .. inner end
  return index < #parts and index + 1 .. '/'
end

-- Up to `count` of the source stream's pending messages, between two bounds of XPENDING.
function scan.pending_between(from, to, count)
  return find.in_rows(redis.call('XPENDING', keys.stream, call.group, from, to, count), '')
end

local function is_earlier_row(a, b)
  return ids.is_before(a[1], b[1])
end

-- Up to `count` rows of XPENDING, in the order of their ids.
local function rows_in_states(key, from, count, state_names)
  if not state_names then return redis.call('XPENDING', key, call.group, from, '+', count) end
  local rows, is_wanted = {}, {}
  for _, name in ipairs(state_names) do
    is_wanted[name] = true
  end
  for _, holder in ipairs(groups.consumers_of(key, call.group)) do
    if holder.pending > 0 and is_wanted[find.state_under(holder.name).name] then
      -- Once there are enough, only earlier rows can matter.
      local to, had_rows = rows[count] and rows[count][1] or '+', #rows > 0
      for _, row in ipairs(redis.call('XPENDING', key, call.group, from, to, count, holder.name)) do
        rows[#rows + 1] = row
      end
      if had_rows then table.sort(rows, is_earlier_row) end
      rows = { unpack(rows, 1, math.min(count, #rows)) }
    end
  end
  return rows
end

-- Up to `count` pending messages after a ref, which may be ''. `state_names` may narrow them to
-- some states. The source stream's come first.
function scan.pending_after(ref, count, state_names)
  local messages, last_key, last_id = {}, refs.split(ref)
  for _, stream in ipairs(refs.streams()) do
    local is_ahead = stream.key == last_key or last_key == keys.stream
    if #messages < count and is_ahead and groups.find(stream.key, call.group) then
      local from = stream.key == last_key and last_id ~= '' and '(' .. last_id or '-'
      local rows = rows_in_states(stream.key, from, count - #messages, state_names)
      for _, message in ipairs(find.in_rows(rows, stream.mark)) do
        messages[#messages + 1] = message
      end
    end
  end
  return messages
end

-- A pending message's fields in the form of a dead letter's, or false if its entry was trimmed.
function scan.fields_of(message)
  local entry = refs.entry(message.ref)
  if not entry then return false end
  budget.spend(entry[2])
  if not refs.is_redriven(message.ref) then flat.append(entry[2], '_dlq.id', message.id) end
  return entry[2]
end

-- When a message entered its state, in epoch ms. It is 0 if it has waited ever since it was added.
function scan.waiting_since(message)
  if message.state == suspended then return message.since or 0 end
  local has_never_run = message.count == 1 and (message.state == blocked or message.state == queued)
  if message.idle and not has_never_run then return clock.now() - message.idle end
  return message.ref and refs.is_redriven(message.ref) and ids.time_of(message.ref) or 0
end

local function unread_page(cursor, range, visit)
  local group = position.find_group()
  local after, last = cursor ~= '' and string.sub(cursor, 2) or '0-0', range.id or range.last
  if ids.is_before(after, group['last-delivered-id']) then after = group['last-delivered-id'] end
  if not ids.is_before(after, last) then return false end
  return walk.stream(keys.stream, range.id or '(' .. after, last, function(id, fields)
    if skipped.is_passed_over(id) or group.pending > 0 and pending.row(id) then return end
    visit({ id = id, state = unread, fields = fields, journal = '' })
  end)
end

local function pending_page(cursor, range, visit, wants_followers)
  local from = cursor ~= '' and cursor or range.id or '-'
  local messages = scan.pending_between(from, range.id or range.last, PENDING_PAGE)
  for i, message in ipairs(messages) do
    local is_follower = message.state == blocked and not ordered_keys.held_by(message.id)
    if is_follower == wants_followers then
      budget.spend()
      visit(message)
    end
    if i == PENDING_PAGE or i < #messages and not budget.is_left() then return '(' .. message.id end
  end
  return false
end

-- The blocked messages that are not the head of their key.
local function followers_page(cursor, range, visit)
  return pending_page(cursor, range, visit, true)
end

local function other_pending_page(cursor, range, visit)
  return pending_page(cursor, range, visit, false)
end

local function redriven_page(cursor, range, visit)
  return walk.stream(keys.redriven, cursor == '' and '-' or cursor, '+', function(entry_id, fields)
    local id = letters.get(fields, 'id')
    if id == (range.id or id) then visit(find.at(refs.of_redriven(entry_id), id)) end
  end)
end

local function suspended_page(cursor, range, visit)
  if not range.id then
    return walk.hash(keys.suspended, cursor, function(_, packed)
      visit(suspended.unpack(packed))
    end)
  end
  local message = suspended.load({ range.id })[1]
  if message then visit(message) end
  return false
end

-- Each of these is a route for `scan.page`. `EVERY` follows the order in which messages move. The
-- head of an ordered key comes after its followers, or ending the head would start them.
scan.EVERY = { unread_page, followers_page, other_pending_page, redriven_page, suspended_page }
scan.READ = { followers_page, other_pending_page, redriven_page, suspended_page }
-- Every message that is not suspended. The order is the reverse of `EVERY`, so that a message which
-- moves during the scan is not visited twice.
scan.BACKLOG = { redriven_page, other_pending_page, followers_page, unread_page }
-- The shortest route to every message of a state, by the state's name.
scan.BY_STATE = { delayed = { other_pending_page, redriven_page }, suspended = { suspended_page } }

-- Calls visit(message) for a page of the unfinished messages on a route, in a group that exists.
-- `range.last` is the last id to visit. If `range.id` is set, only that id is visited.
function scan.page(route, cursor, range, visit)
  return in_parts(route, cursor, range, function(message)
    if not ids.is_before(range.last, message.id) then visit(message) end
  end)
end

-- Format 1 put no redriven message in the index.
local function unindexed_ids_page(cursor, visit)
  return walk.stream(keys.redriven, cursor == '' and '-' or cursor, '+', function(_, fields)
    local id = letters.get(fields, 'id')
    if not moved.place_of(id) then visit(id) end
  end)
end

-- A message stays in the index through all its waits, so this misses none.
local function indexed_ids_page(cursor, visit)
  local next_cursor, page =
    unpack(redis.call('HSCAN', keys.moved, cursor == '' and '0' or cursor, 'COUNT', 100))
  for i = 1, #page, 2 do
    if not refs.is_redriven(page[i]) then visit(page[i]) end
  end
  return next_cursor ~= '0' and next_cursor
end

-- Calls visit(id) for a page of the messages that are stored apart from their first entry.
function scan.moved_ids(cursor, visit)
  return in_parts({ unindexed_ids_page, indexed_ids_page }, cursor, visit)
end

return scan
