#!lua flags=no-writes
-- Counts a group's messages by version. It is one script, so a message can't be missed by changing
-- state during the count.
--
-- Result: a `VersionsReply`.
local call = require('store.call')
local flat = require('lib.flat')
local position = require('store.position')
local version_counts = require('store.version_counts')

if not position.find_group() then return call.reply({ {}, 0, 0 }) end
local listed, counts, stranded, needed = {}, version_counts.take()
for version, count in pairs(counts) do
  if count > 0 then flat.append(listed, version, count) end
end
return call.reply({ listed, stranded, needed })
