#!lua flags=allow-oom
-- Counts a page of the group's suspended or resumed messages whose first entry lies in a range and
-- is not pending. A replay of that entry would run the message a second time, without its steps.
--
-- Arguments: a cursor ('' at first), the id that the range starts after, the range's last id, and
-- an action. 'count' only counts. 'pass-over' also marks the entries so that a replay skips them.
-- Result: the next cursor (nil at the end), and the count.
local call = require('store.call')
local ids = require('lib.ids')
local pending = require('store.pending')
local refs = require('store.refs')
local scan = require('store.scan')
local skipped = require('store.skipped')

local cursor, after, last, action = unpack(call.args)
local count = 0
cursor = scan.moved_ids(cursor, function(id)
  if not ids.is_before(after, id) or ids.is_before(last, id) then return end
  if pending.row(id) or not refs.entry(id) then return end
  count = count + 1
  if action == 'pass-over' then skipped.pass_over(id) end
end)
return call.reply({ cursor, count })
