#!lua flags=allow-oom
-- Keeps the letters of failed children from being redriven on their own, before their parent undoes
-- the steps that they rely on.
--
-- Arguments: an `UndoScope`, then each child's id and its letter's. Result: nil if a child may have
-- run again, or else the journals of those letters that have children of their own.
local call = require('store.call')
local dead = require('states.dead')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local journal = require('wire.journal')

local args, journals = call.args, {}
local scope = args[1]
for at = 2, #args, 2 do
  local id = args[at]
  if scope == 'all' then require('store.cancel').job(id) end
  local job = jobs.find(id)
  local letter = dead.load(job and job.letter or args[at + 1])
  local has_run = job
    and (
      job.state == 'done'
      or not job_record.has_ended(job)
      or job.effects == '1' and scope == 'no undo'
    )
  if scope ~= 'all' and (has_run or not job and not letter) then return call.reply() end
  if letter then
    dead.lock(letter.letter, dead.PARENT_UNDONE)
    if journal.find_kind(letter.journal, 'children') then
      journals[#journals + 1] = letter.journal
    end
  end
end
return call.reply(journals)
