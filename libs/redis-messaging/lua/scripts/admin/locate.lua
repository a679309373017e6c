#!lua flags=no-writes
-- Finds the state of some messages in one group. It doesn't look at dead letters.
--
-- Arguments: 1 to get each message's contents too, then the ids. Result: a `LocationReply` for
-- each.
local call = require('store.call')
local contents = require('store.contents')
local find = require('store.find')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local letters = require('wire.letters')
local lists = require('lib.lists')
local parent_link = require('admin.parent_link')
local pending_status = require('admin.pending_status')
local suspended = require('states.suspended')
local unread = require('states.unread')
local versions = require('wire.versions')

local wants_contents = call.args[1] == '1'

local function contents_of(message)
  if message.state == unread or contents.load({ message })[1].is_trimmed then return false end
  local _, signals = lists.partition(message.signals or {}, versions.is_mark)
  return { letters.fields_for(message), signals }
end

local function locate(id)
  local message, job = find.by_id(id) or false, jobs.find(id) or false
  return {
    message and message.state.name,
    message and message.consumer and pending_status(message) or false,
    message and message.state == suspended and suspended.due_time_of(id),
    job and job_record.status_of(job),
    message and wants_contents and contents_of(message),
    parent_link(job),
  }
end

local locations = {}
for i = 2, #call.args do
  locations[i - 1] = locate(call.args[i])
end
return call.reply(locations)
