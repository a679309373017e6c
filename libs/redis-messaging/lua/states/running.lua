-- A process holds the message under a lease. Its run may not have started yet.
local call = require('store.call')
local claims = require('store.claims')
local jobs = require('store.jobs')
local lists = require('lib.lists')
local moved = require('store.moved')

local running = { name = 'running', is_pending = true, holds_slot = true }

function running.enter(messages)
  claims.deliver(lists.lacking(messages, 'entry'), call.consumer)
end

-- Builds messages from a consumer's arguments. Each message takes `width` arguments. The first two
-- are its ref and its delivery count, which is '' to skip the ownership check. `at` is the index of
-- the message's ref in the arguments.
function running.from_args(width, first)
  local args, messages = call.args, {}
  for at = first or 1, #args, width do
    local ref, fence = args[at], tonumber(args[at + 1])
    messages[#messages + 1] =
      { ref = ref, id = ref, state = running, fence = fence, count = fence, job = nil, at = at }
  end
  return moved.identify(messages)
end

-- A job is 'running' from the start of its run, not while it waits in a process's buffer. It counts
-- as `interrupted` until its handler throws or is suspended, since a crash before then may leave
-- any part of its work done. The value '2' means that an earlier run was interrupted, and a throw
-- doesn't clear that value.
function running.start_job(job, attempt)
  if job.undoing then return jobs.update(job, 'state', 'running') end
  local interrupted = job.interrupted and '2' or '1'
  jobs.update(job, 'state', 'running', 'attempt', attempt, 'interrupted', interrupted)
end

return running
