#!lua flags=allow-oom
-- Moves a group's position. It refuses if the position has changed since the count, so that the
-- move would replay or skip more than was counted. If the group has read past the target of a
-- forward move, the group stays where it is.
--
-- Arguments: the target (the id to go on after), the number of entries ever added up to the target,
-- the group's position at the count, and 1 if a move back may start from a later position.
-- Result: the position that the group had, or nil if the move must be counted again.
local bulk_reads = require('store.bulk_reads')
local call = require('store.call')
local flat = require('lib.flat')
local generations = require('store.generations')
local ids = require('lib.ids')
local interrupts = require('lib.interrupts')
local lost = require('store.lost')
local position = require('store.position')
local walk = require('lib.walk')
local keys = declare_keys('stream', 'interrupts')

local target, entries_read, counted_from, may_be_later = unpack(call.args)
if not position.find_group() then return call.reply() end

-- Record any entries that were trimmed unread first, since the move would erase the evidence.
local from = lost.check()['last-delivered-id']
if ids.is_before(from, counted_from) then return call.reply() end
if ids.is_before(target, counted_from) then
  if from ~= counted_from and may_be_later ~= '1' then return call.reply() end
elseif not ids.is_before(from, target) then
  return call.reply(from)
end

if ids.is_before(target, from) and ids.is_before(generations.replayed_up_to() or target, from) then
  generations.set_replayed_up_to(from)
end
-- Retention may have trimmed entries since they were counted.
local info = flat.by_name(redis.call('XINFO', 'STREAM', keys.stream))
local least = info['entries-added'] - info.length
if ids.is_before(target, info['max-deleted-entry-id']) then
  -- Retention keeps waiting entries while it deletes later ones. The kept entries up to the target
  -- count as read too.
  walk.stream(keys.stream, '-', target, function()
    least = least + 1
  end)
end
local count = string.format('%d', math.max(tonumber(entries_read), least))
redis.call('XGROUP', 'SETID', keys.stream, call.group, target, 'ENTRIESREAD', count)
bulk_reads.forbid()
interrupts.send(keys.interrupts)
return call.reply(from)
