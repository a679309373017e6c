#!lua flags=allow-oom
-- Releases whatever this consumer still holds, then removes its name.
--
-- Result: 1 if there is more to release.
local call = require('store.call')
local consumers = require('wire.consumers')
local find = require('store.find')
local groups = require('lib.groups')
local refs = require('store.refs')
local released = require('states.released')
local salts = require('store.salts')
local transition = require('store.transition')
local keys = declare_keys('activity')

salts.note_leaving()
for _, stream in ipairs(refs.streams()) do
  if groups.find(stream.key, call.group) then
    local rows = redis.call('XPENDING', stream.key, call.group, '-', '+', 500, call.consumer)
    transition(find.in_rows(rows, stream.mark), released)
    if #rows > 0 then return call.reply(1) end

    for _, consumer in ipairs(groups.consumers_of(stream.key, call.group)) do
      local name = consumer.name
      if consumer.pending == 0 and (name == call.consumer or consumers.is_reserved(name)) then
        redis.call('XGROUP', 'DELCONSUMER', stream.key, call.group, name)
      end
    end
  end
end
redis.call('HDEL', keys.activity, call.consumer)
return call.reply(0)
