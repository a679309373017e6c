#!lua flags=no-writes
-- Finds the dead letters of some messages, in a page of letters.
--
-- Keys: dead letters. Arguments: from, then the messages' ids. Result: a `LettersReply`.
local letters = require('wire.letters')
local walk = require('lib.walk')

local wanted, found = {}, {}
for i = 2, #ARGV do
  wanted[ARGV[i]] = true
end
local cursor = walk.stream(KEYS[1], ARGV[1], '+', function(id, fields)
  local message_id, group = letters.get(fields, 'id'), letters.get(fields, 'group')
  if wanted[message_id] then found[#found + 1] = { id, message_id, group } end
end)
return { cursor, found }
