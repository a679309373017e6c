-- One call of a script about a group: who makes it, its arguments, and what goes into its reply.
local clock = require('lib.clock')

local call = {}

call.group = ARGV[1]
call.consumer = ARGV[2]
-- The ms by which the testing module has moved the clock.
call.skew = tonumber(ARGV[3])
-- Whether a dead letter keeps its ordered key blocked.
call.letters_block_keys = ARGV[4] == '1'
call.args = { unpack(ARGV, 5) }

local letters, has_ready, lost, has_events = {}, 0, 0, 0

-- The time to compare deadlines with, in epoch ms.
function call.time()
  return clock.now() + call.skew
end

function call.note_letter(letter_id, message_id, reason, failure)
  letters[#letters + 1] = { letter_id, message_id, reason, failure }
end

-- A message has become ready, so the caller should take again.
function call.note_ready()
  has_ready = 1
end

function call.has_ready()
  return has_ready == 1
end

-- Entries were trimmed before the group had read them.
function call.note_lost(count)
  lost = lost + count
end

-- The group has cross-slot events, which the caller should deliver.
function call.note_events()
  has_events = 1
end

-- Every script returns this. See `GroupReply` in src/store.
function call.reply(result)
  return { result or false, letters, has_ready, lost, has_events }
end

return call
