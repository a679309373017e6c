-- The message is ready again, because its process gave it back or lost its lease, or an open
-- breaker kept it from starting. This doesn't count as an attempt.
local attempts = require('store.attempts')
local claims = require('store.claims')
local consumers = require('wire.consumers')
local jobs = require('store.jobs')
local lists = require('lib.lists')
local refs = require('store.refs')

local released = { name = 'released', is_pending = true, yields_to_cancel = true }

local function may_be_undo(message)
  return message.state.name == 'running' and refs.is_redriven(message.ref)
end

-- Also clears the marks that `scripts.consumer.mark_start` set, since the marked run is over.
function released.enter(messages)
  claims.move(messages, consumers.RELEASED)
  for i, stored in ipairs(attempts.read(messages)) do
    local record = messages[i].attempts or stored and cjson.decode(stored)
    if record and (record.alone or record.started) then
      record.alone, record.started, messages[i].attempts = nil, nil, record
    end
  end
  attempts.save(messages)
  if #lists.partition(messages, may_be_undo) > 0 then
    require('store.breaker').check_undos_again()
  end
end

function released.update_jobs(messages)
  for _, message in ipairs(messages) do
    if message.job.state == 'running' then jobs.update(message.job, 'state', 'queued') end
  end
end

return released
