#!lua flags=allow-oom
-- Reads the status of jobs, and first ends any whose message has gone or whose cancel is due.
-- A watcher hears of each later change, in its own stream. If it knows another version of a job,
-- the status goes there too, behind the changes that led to it.
--
-- Arguments: a watcher ('' for none), then for each job its id and its known version ('' for none).
-- Result: a list for as many jobs as it got to, and 1 if the watcher had no stream. The list has
-- the status of each job that exists and has no known version, and nil for the others.
-- @read-mostly
local budget = require('lib.budget')
local call = require('store.call')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local watchers = require('store.watchers')

local args, statuses = call.args, {}
local watcher, had_no_stream = args[1], nil

local function open_stream()
  if had_no_stream == nil then had_no_stream = watchers.open(watcher) end
end

local function watch(job)
  open_stream()
  if string.find(job.watchers or '', watcher, 1, true) then return end
  jobs.set(job, 'watchers', (job.watchers or '') .. ' ' .. watcher)
end

local function read(id)
  local job = jobs.find(id)
  budget.spend(job and { job.progress or '', job.result or '' })
  if not job or job_record.has_ended(job) then return job end
  local message = require('store.cancel').message_or_end(job)
  -- It was cancelled while it was in the outbox.
  if message and jobs.is_cancel_due(message) then require('store.cancel').messages({ message }) end
  if watcher ~= '' and not job_record.has_ended(job) then watch(job) end
  return job
end

local function status_of(id, known_version)
  local job = read(id)
  if known_version == '' then return job and job_record.status_of(job) or false end
  if not job or (job.version or '0') ~= known_version then
    open_stream()
    local status = job and job_record.status_of(job) or { 'gone', id }
    watchers.tell_status(watcher, id, status, not job or job_record.has_ended(job))
  end
  return false
end

for at = 2, #args, 2 do
  if not budget.is_left() then break end
  statuses[#statuses + 1] = status_of(args[at], args[at + 1])
end
return call.reply({ statuses, had_no_stream and 1 or 0 })
