-- Selects among the messages that wait in a group. It never selects a message that a live process
-- holds.
--
-- A script that uses this module takes these arguments: its task, a cursor ('' at first), a
-- `WaitingSelection` as JSON, and the most messages to select. Its result is a `WaitingReply`.
local call = require('store.call')
local consumers = require('wire.consumers')
local contents = require('store.contents')
local entries = require('wire.entries')
local flat = require('lib.flat')
local journal = require('wire.journal')
local ordered_keys = require('store.ordered_keys')
local position = require('store.position')
local running = require('states.running')
local scan = require('store.scan')
local unsettled = require('wire.unsettled')
local keys = declare_keys('stream')

local waiting = {}

local cursor, wanted, room = call.args[2], cjson.decode(call.args[3]), tonumber(call.args[4])
local counts, unsettled_count, past_return_count = {}, 0, 0

-- The message's key. If the group is ordered by a field other than `_key`, the key is known only
-- for the message at the head of its chain.
function waiting.key_of(message)
  local key = entries.key_of(message.fields)
  message.is_keyed_as_head = not key
  return key or ordered_keys.held_by(message.id)
end

local function is_wanted(message)
  if wanted.state and message.state.name ~= wanted.state then return false end
  if scan.waiting_since(message) > wanted['until'] then return false end
  if contents.load({ message })[1].is_trimmed then return false end
  if wanted.key and waiting.key_of(message) ~= wanted.key then return false end
  return wanted.state or wanted.undo == false or not journal.is_undoing(message.journal)
end

-- Calls visit(message) for each selected message of a page, with its contents loaded. `route` is
-- one of the routes in `store.scan`, and says which states to look at.
function waiting.page(route, visit)
  if not position.find_group() then
    cursor = false
    return
  end
  local is_abandoned = wanted.undo == false
    and not consumers.any_live(keys.stream, call.group, wanted.lease)
  cursor = scan.page(route, cursor, wanted, function(message)
    if room <= 0 or message.state == running and not is_abandoned then return end
    if not is_wanted(message) then return end
    local undo = wanted.undo ~= nil and unsettled.of_journal(message.journal)
    if undo and wanted.undo and #undo.barriers > 0 then
      past_return_count = past_return_count + 1
      return
    end
    if undo then unsettled_count = unsettled_count + 1 end
    room = room - 1
    visit(message)
  end)
end

-- The scan route that covers every state which the selection may include.
function waiting.route()
  return scan.BY_STATE[wanted.state] or scan.EVERY
end

-- Adds 1 to the count for `name`, which is a state's name or a message key.
function waiting.count(name)
  counts[name] = (counts[name] or 0) + 1
end

function waiting.reply()
  local listed = {}
  for name, count in pairs(counts) do
    flat.append(listed, name, count)
  end
  return call.reply({ cursor, listed, unsettled_count, past_return_count })
end

return waiting
