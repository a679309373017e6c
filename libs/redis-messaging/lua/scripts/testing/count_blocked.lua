#!lua flags=no-writes
-- Result: how many of the group's messages wait for an ordered key that has not come free.
local blocked = require('states.blocked')
local call = require('store.call')
local census = require('store.census')
local delayed = require('states.delayed')
local keys = declare_keys('retries')

local counts = { [blocked] = 0, [delayed] = 0 }
for _, holder in ipairs(census.holders()) do
  counts[holder.state] = (counts[holder.state] or 0) + holder.pending
end
-- A message whose key has come free has a due time, as a delayed message has.
local freed = math.max(redis.call('ZCARD', keys.retries) - counts[delayed], 0)
return call.reply(counts[blocked] - freed)
