#!lua flags=allow-oom
-- Reads the status of jobs, and first ends any whose message has gone or whose cancel is due.
-- A watcher hears of each later change, in its own stream.
--
-- Arguments: a watcher ('' for none), then for each job its id and its known version ('' for none).
-- Result: for as many as it got to, the status, an empty one if it is unchanged, or nil for no job.
-- @read-mostly
local budget = require('lib.budget')
local call = require('store.call')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')

local args, statuses = call.args, {}
local watcher = args[1]

local function status_of(id, known_version)
  local job = jobs.find(id)
  budget.spend(job and { job.progress or '', job.result or '' })
  if not job then return false end
  local message = not job_record.has_ended(job) and require('store.cancel').message_or_end(job)
  -- It was cancelled while it was in the outbox.
  if message and jobs.is_cancel_due(message) then require('store.cancel').messages({ message }) end
  if
    message
    and not job_record.has_ended(job)
    and not string.find(job.watchers or '', watcher, 1, true)
  then
    jobs.set(job, 'watchers', (job.watchers or '') .. ' ' .. watcher)
  end
  return (job.version or '0') == known_version and {} or job_record.status_of(job)
end

for at = 2, #args, 2 do
  if not budget.is_left() then break end
  statuses[#statuses + 1] = status_of(args[at], args[at + 1])
end
return call.reply(statuses)
