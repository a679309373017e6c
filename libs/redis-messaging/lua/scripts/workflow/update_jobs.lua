#!lua flags=allow-oom
-- Updates the records of running jobs. A child that has ended runs again only after a redrive, and
-- not in a replay of its stream, since its parent may have acted on its outcome.
--
-- Arguments, for each job: ref, delivery count and a `JobUpdate`.
-- Result: for each, 0 or one of `store.denials`.
local call = require('store.call')
local denials = require('store.denials')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local owner = require('store.owner')
local running = require('states.running')

local function update(message, kind, value)
  local job = jobs.find(message.id)
  -- If a job has never run and this is its entry's first delivery, it can be nobody else's.
  local is_first = job and job.state == 'queued' and not job.version and message.fence == 1
  if not is_first and #owner.check({ message }) == 0 then return denials.LOST end
  if not job or job_record.has_ended(job) then
    return (kind == 'start child' or job and job.cancelled) and denials.CANCELLED or 0
  end
  message.job = job
  if kind == 'threw' and job.interrupted == '1' then jobs.set(job, 'interrupted', nil) end
  if jobs.is_cancel_due(message) then return denials.CANCELLED end
  if kind == 'progress' then jobs.update(job, 'progress', value) end
  if kind == 'start' or kind == 'start child' then running.start_job(job, value) end
  return 0
end

local results = {}
for i, message in ipairs(running.from_args(4)) do
  results[i] = update(message, unpack(call.args, message.at + 2, message.at + 3))
end
return call.reply(results)
