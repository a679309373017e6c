#!lua flags=no-writes
-- Reports whether `cancel_job` could cancel a job, and changes nothing.
--
-- Arguments: the job's id. Result: nil if there is nothing to cancel. Otherwise a JSON array of the
-- steps that put the job past its point of no return, which is empty if it can be cancelled.
local call = require('store.call')
local cancel = require('store.cancel')
local dead = require('states.dead')
local find = require('store.find')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local unsettled = require('wire.unsettled')

local function barriers_of(job)
  if job_record.has_ended(job) then
    local letter = not job.cancelled and dead.load(job.letter)
    local undo = letter and unsettled.of_letter(letter.stored)
    return undo and undo.barriers
  end
  local message = not job.cancelled and find.in_progress(job.id)
  return message and cancel.barriers_of(message) or {}
end

local job = jobs.find(call.args[1])
local barriers = job and barriers_of(job)
return call.reply(barriers and '[' .. table.concat(barriers, ',') .. ']')
