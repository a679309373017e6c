#!lua flags=allow-oom
-- Goes just before a bulk read. It notes entries that were trimmed unread, which that read would
-- hide. It allows the read unless the group is paused or tripped, has an entry ahead to pass over,
-- or must count its reads.
--
-- Result: the last id that the group has read.
local bulk_reads = require('store.bulk_reads')
local call = require('store.call')
local lost = require('store.lost')
local skipped = require('store.skipped')
local keys = declare_keys('paused', 'tripped')

local group = lost.check()
local position = group['last-delivered-id']
if
  group.must_count
  or redis.call('EXISTS', keys.paused, keys.tripped) > 0
  or next(skipped.ahead(position, 1, group.pending > 0))
then
  bulk_reads.forbid()
else
  bulk_reads.allow()
end
return call.reply(position)
