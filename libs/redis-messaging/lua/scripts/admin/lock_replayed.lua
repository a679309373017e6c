#!lua flags=allow-oom
-- Locks the group's dead letters whose messages a move back is about to replay, in a page of
-- letters. A redrive of such a letter would do the work twice, and an undo would undo the replay.
--
-- Arguments: a cursor ('-' at first), the id that the replay starts after, and its last id.
-- Result: the next cursor (nil at the end), and how many it locked.
local call = require('store.call')
local dead = require('states.dead')
local ids = require('lib.ids')
local letters = require('wire.letters')
local moved = require('store.moved')
local pending = require('store.pending')
local refs = require('store.refs')
local walk = require('lib.walk')
local keys = declare_keys('letters')

local cursor, after, last = unpack(call.args)

-- A replay passes over a message that is unfinished, or whose letter blocks its key.
local function will_be_replayed(id)
  if not string.find(id, '^%d+%-%d+$') then return false end
  if not ids.is_before(after, id) or ids.is_before(last, id) then return false end
  return refs.entry(id) and not pending.row(id) and not moved.place_of(id)
end

local count = 0
cursor = walk.stream(keys.letters, cursor, '+', function(letter_id, fields)
  if letters.get(fields, 'group') ~= call.group or dead.lock_of(letter_id) then return end
  if not will_be_replayed((letters.get(fields, 'id'))) then return end
  dead.lock(letter_id, dead.REPLAYED)
  count = count + 1
end)
return call.reply({ cursor, count })
