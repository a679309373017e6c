#!lua flags=no-writes
-- Finds the messages that can never run again: they have ended, and have neither an entry to replay
-- nor a dead letter to redrive. If the letters are too many to search, it finds none.
--
-- Arguments: ids. Result: those that are gone.
local call = require('store.call')
local find = require('store.find')
local letters = require('wire.letters')
local refs = require('store.refs')
local walk = require('lib.walk')
local keys = declare_keys('letters', 'letter_counts')

local is_gone, gone = {}, {}
for _, id in ipairs(call.args) do
  is_gone[id] = not refs.entry(id) and not find.in_progress(id) or nil
end

if next(is_gone) and redis.call('HEXISTS', keys.letter_counts, call.group) == 1 then
  local has_more = walk.stream(keys.letters, '-', '+', function(_, fields)
    if letters.get(fields, 'group') == call.group then is_gone[letters.get(fields, 'id')] = nil end
  end)
  if has_more then return call.reply(gone) end
end

for id in pairs(is_gone) do
  gone[#gone + 1] = id
end
return call.reply(gone)
