#!lua flags=allow-oom
-- Removes ended messages from a page of an ordered group's chains. A message that is skipped while
-- blocked stays in its chain until its turn. If it were replayed, it would get that old place back,
-- and run ahead of earlier messages that are replayed too.
--
-- Arguments: a cursor ('' at first).
-- Result: the next cursor (nil at the end), and 0.
local budget = require('lib.budget')
local call = require('store.call')
local moved = require('store.moved')
local ordered_keys = require('store.ordered_keys')
local pending = require('store.pending')
local recovery = require('store.recovery')
local refs = require('store.refs')

local function has_ended(id)
  return not pending.row(id) and not moved.place_of(id)
end

-- Returns false if the budget has run out first.
local function unlink_behind(id)
  while budget.is_left() do
    local follower = ordered_keys.follower_of(id)
    local entry = follower and has_ended(follower) and refs.entry(follower)
    if not entry then return true end
    budget.spend(entry[2])
    if not ordered_keys.unlink_follower(id, entry[2]) then return true end
  end
  return false
end

local cursor = call.args[1]
local next_cursor, ids = ordered_keys.scan(cursor ~= '' and cursor or '0')
for _, id in ipairs(ids) do
  if not unlink_behind(id) then return call.reply({ cursor, 0 }) end
  if ordered_keys.held_by(id) and has_ended(id) then recovery.end_unlisted(id) end
end
return call.reply({ next_cursor ~= '0' and next_cursor, 0 })
