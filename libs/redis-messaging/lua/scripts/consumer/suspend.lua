#!lua flags=allow-oom
-- Suspends messages. One whose wait has ended since it was checked is due at once.
--
-- Arguments, for each message: ref, delivery count, its `Wait`s as JSON, lines for its journal, and
-- the most ms until it runs again ('' for no limit).
-- Result: the ms until the first of them is due (nil for never), and the first unfinished id.
local call = require('store.call')
local jobs = require('store.jobs')
local owner = require('store.owner')
local position = require('store.position')
local running = require('states.running')
local suspended = require('states.suspended')
local transition = require('store.transition')

local messages = jobs.attach(owner.check(running.from_args(5)))
for _, message in ipairs(messages) do
  local waits, lines, limit = unpack(call.args, message.at + 2, message.at + 4)
  message.waits, message.new_lines = cjson.decode(waits), lines
  message.due = call.time() + (tonumber(limit) or math.huge)
  -- Its run has stopped at a wait, even if it is now cancelled instead.
  if message.job then jobs.set(message.job, 'interrupted', nil) end
end

local first_due = math.huge
for _, message in ipairs(transition(messages, suspended)) do
  first_due = math.min(first_due, message.due)
end
local due_in = first_due < math.huge and math.max(first_due - call.time() + 1, 0)
return call.reply({ due_in, position.first_unfinished() })
