#!lua flags=allow-oom
-- Finds the group's dead messages whose entry lies in a range, in a page of letters. A replay of
-- that entry would leave the letter in place, and the letter's redrive would do the work again.
--
-- Arguments: a cursor ('-' at first), the id that the range starts after, the range's last id, and
-- an action. 'count' only counts. 'pass-over' also marks the entries so that a replay skips them.
-- Result: the next cursor (nil at the end), and the messages' ids.
local call = require('store.call')
local ids = require('lib.ids')
local letters = require('wire.letters')
local moved = require('store.moved')
local pending = require('store.pending')
local refs = require('store.refs')
local skipped = require('store.skipped')
local walk = require('lib.walk')
local keys = declare_keys('letters')

local cursor, after, last, action = unpack(call.args)
local found = {}
cursor = walk.stream(keys.letters, cursor, '+', function(_, fields)
  local id = letters.get(fields, 'id')
  if letters.get(fields, 'group') ~= call.group or not string.find(id, '^%d+%-%d+$') then return end
  if not ids.is_before(after, id) or ids.is_before(last, id) then return end
  -- The other range scripts cover pending messages, and letters that block their key.
  if pending.row(id) or moved.place_of(id) or not refs.entry(id) then return end
  found[#found + 1] = id
  if action == 'pass-over' then skipped.pass_over(id) end
end)
return call.reply({ cursor, found })
