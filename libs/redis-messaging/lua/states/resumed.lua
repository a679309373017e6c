-- The message is ready again after a redrive or a wait. A copy of it, with its journal, is an
-- unread entry in the group's redriven stream. The copy has no attempts, so its retries start
-- afresh.
local budget = require('lib.budget')
local call = require('store.call')
local claims = require('store.claims')
local clock = require('lib.clock')
local jobs = require('store.jobs')
local letters = require('wire.letters')
local moved = require('store.moved')
local refs = require('store.refs')
local keys = declare_keys('redriven')

local resumed = { name = 'resumed' }

-- The redriven stream may have been deleted within this millisecond, and a ref must never be
-- reused. So the first id of a new stream takes its sequence number from the microseconds.
local function first_entry_id()
  local time = clock.tick()
  return string.format('%d-%d', math.floor(time / 1000), time % 1000 * 1000)
end

-- Each message has its contents, and may have `notes` for `letters.fields_for`.
function resumed.enter(messages)
  local entry_id, places = '*', {}
  if #messages > 0 and redis.call('EXISTS', keys.redriven) == 0 then
    redis.call('XGROUP', 'CREATE', keys.redriven, call.group, '0', 'MKSTREAM')
    entry_id = first_entry_id()
  end
  for i, message in ipairs(messages) do
    local fields = letters.fields_for(message, message.notes)
    places[i] = refs.of_redriven(redis.call('XADD', keys.redriven, entry_id, unpack(fields)))
    entry_id = '*'
  end
  moved.set(messages, places)
end

function resumed.update_jobs(messages)
  for _, message in ipairs(messages) do
    jobs.update(message.job, 'state', 'queued')
  end
end

-- Delivers up to `count` resumed messages to a consumer, and returns them, each with its `entry`.
function resumed.read(count, consumer)
  if redis.call('EXISTS', keys.redriven) == 0 then return {} end
  local messages = {}
  for i, entry in ipairs(claims.read_new(keys.redriven, count, consumer)) do
    budget.spend(entry[2])
    local ref = refs.of_redriven(entry[1])
    messages[i] =
      { ref = ref, id = ref, state = resumed, consumer = consumer, count = 1, entry = entry[2] }
  end
  return moved.identify(messages)
end

return resumed
