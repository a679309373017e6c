#!lua flags=allow-oom
-- Gives messages up.
--
-- Arguments, for each: ref, delivery count, and its ending as JSON. See `store.give_up`.
-- Result: the group's first unfinished id.
local call = require('store.call')
local give_up = require('store.give_up')
local jobs = require('store.jobs')
local owner = require('store.owner')
local position = require('store.position')
local running = require('states.running')

for _, message in ipairs(jobs.attach(owner.check(running.from_args(3)))) do
  local ending = cjson.decode(call.args[message.at + 2])
  give_up.as(message, jobs.is_cancel_due(message) and give_up.cancellation('none') or ending)
end
return call.reply(position.first_unfinished())
