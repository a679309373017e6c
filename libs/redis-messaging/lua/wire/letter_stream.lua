-- Deletes dead letters, with what is stored beside them. `states.dead` describes those keys.
--
-- `at` has the keys `letters`, `letter_counts`, `letter_versions`, `locked_letters` and
-- `kept_letters`, which all of a stream's groups share.
local groups = require('lib.groups')
local letter_versions = require('wire.letter_versions')
local lists = require('lib.lists')

local letter_stream = {}

-- Deletes letters of one group, whose key `late_lines` is given. Each message has its `id` and its
-- `letter`'s id.
function letter_stream.delete(at, group, late_lines, messages)
  local letter_ids = lists.pluck(messages, 'letter')
  for _, letter_id in ipairs(letter_ids) do
    letter_versions.subtract(at.letter_versions, at.letters, letter_id)
  end
  lists.call('XDEL', at.letters, letter_ids)
  lists.call('HDEL', at.locked_letters, letter_ids)
  lists.call('HDEL', late_lines, lists.pluck(messages, 'id'))
  if redis.call('HINCRBY', at.letter_counts, group, -#messages) <= 0 then
    redis.call('HDEL', at.letter_counts, group)
  end
end

-- The stream stays if a dead-letter handler has a group on it.
function letter_stream.drop_if_empty(at)
  if redis.call('XLEN', at.letters) > 0 or #groups.of(at.letters) > 0 then return end
  redis.call('DEL', at.letters, at.letter_counts, at.letter_versions)
  redis.call('DEL', at.locked_letters, at.kept_letters)
end

return letter_stream
