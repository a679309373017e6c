#!lua flags=allow-oom
-- Lets retention take a page of the letters that it kept for a group which has been removed.
--
-- Arguments: a cursor, which is '0' at first. Result: the next cursor, or '0' at the end.
local call = require('store.call')
local flat = require('lib.flat')
local letters = require('wire.letters')
local keys = declare_keys('letters', 'kept_letters')

local cursor, page = unpack(redis.call('HSCAN', keys.kept_letters, call.args[1], 'COUNT', 50))
for id in pairs(flat.by_name(page)) do
  -- The field `passed` is retention's cursor, which has to start again.
  local letter = id ~= 'passed' and redis.call('XRANGE', keys.letters, id, id)[1]
  if not letter or letters.get(letter[2], 'group') == call.group then
    redis.call('HDEL', keys.kept_letters, id, 'passed')
  end
end
return call.reply(cursor)
