#!lua flags=allow-oom
-- Takes a removed group's letters off retention's list of letters to keep, a page at a time, so
-- that retention can delete them.
--
-- Arguments: a cursor, which is '0' at first. Result: the next cursor, or '0' at the end.
local call = require('store.call')
local flat = require('lib.flat')
local letters = require('wire.letters')
local keys = declare_keys('letters', 'kept_letters')

local cursor, page = unpack(redis.call('HSCAN', keys.kept_letters, call.args[1], 'COUNT', 50))
for id in pairs(flat.by_name(page)) do
  -- The field `passed` is retention's cursor. Deleting it makes retention scan from the start.
  local letter = id ~= 'passed' and redis.call('XRANGE', keys.letters, id, id)[1]
  if not letter or letters.get(letter[2], 'group') == call.group then
    redis.call('HDEL', keys.kept_letters, id, 'passed')
  end
end
return call.reply(cursor)
