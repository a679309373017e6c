#!lua flags=allow-oom
-- Locks the letters of failed children while their parent may go on without them, or unlocks them.
--
-- Arguments: 'lock' or 'unlock', the holder, then each child's id and its letter's. Result: nil if
-- a child to lock has been redriven and has not failed again, or else the journals of those letters
-- that have children of their own.
local call = require('store.call')
local dead = require('states.dead')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local journal = require('wire.journal')

local args, journals = call.args, {}
local is_locking, holder = args[1] == 'lock', args[2]
for at = 3, #args, 2 do
  local job = jobs.find(args[at])
  local has_run = job
    and (job.state == 'done' or not job_record.has_ended(job) or job.unsettled == '1')
  if is_locking and has_run then return call.reply() end
  local letter = dead.load(job and job.letter or args[at + 1])
  if letter then
    local locked_by = dead.lock_of(letter.letter)
    if is_locking and locked_by ~= dead.PARENT_UNDONE then dead.lock(letter.letter, holder) end
    if not is_locking and locked_by == holder then dead.lock(letter.letter, nil) end
    if journal.find_kind(letter.journal, 'children') then
      journals[#journals + 1] = letter.journal
    end
  end
end
return call.reply(journals)
