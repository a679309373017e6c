#!lua flags=allow-oom
-- Notes that a process has methods for some types. Older processes also keep leaving to it the
-- types that it knows and ignores.
--
-- Arguments: 'booting' or 'running', then its `AnnouncedTypes` as JSON.
local call = require('store.call')
local handled_types = require('store.handled_types')
local keys = declare_keys('unknown_types')

local stage, types = call.args[1], cjson.decode(call.args[2])
if stage == 'running' then handled_types.note_gap(types.handled[1]) end
handled_types.announce(types.handled)
if redis.call('EXISTS', keys.unknown_types) == 1 then
  for _, name in ipairs(types.ignored) do
    redis.call('ZADD', keys.unknown_types, 'XX', call.time(), redis.sha1hex(name))
  end
end
return call.reply()
