#!lua flags=allow-oom
-- Tells Redis how many entries a group has read, which it doesn't know of one that began in
-- mid-stream. From then on Redis keeps the count, and the lag that comes from it.
--
-- Arguments: an id that the group had read up to, and the number of entries ever added up to it.
local call = require('store.call')
local ids = require('lib.ids')
local lost = require('store.lost')
local position = require('store.position')
local walk = require('lib.walk')
local keys = declare_keys('stream')

local group, counted_to, count = position.find_group(), call.args[1], tonumber(call.args[2])
if not group or group['entries-read'] then return call.reply() end
local last_read = group['last-delivered-id']
if ids.is_before(last_read, counted_to) then return call.reply() end

local has_more = last_read ~= counted_to
  and walk.stream(keys.stream, '(' .. counted_to, last_read, function()
    count = count + 1
  end)
if not has_more then lost.settle(group, count) end
return call.reply()
