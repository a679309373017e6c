#!lua flags=allow-oom
-- Acknowledges jobs, and stores their results. A job that was cancelled meanwhile is given up
-- instead, since its canceller was told that it had not ended.
--
-- Arguments, for each job: ref, its delivery count if its run holds a key or a slot (or else ''),
-- how it ended, and its result as JSON ('' for none). How it ended is 'done', 'expired', or for a
-- request what its entry says of its caller.
-- Result: the group's first unfinished id.
local call = require('store.call')
local done = require('states.done')
local failures = require('wire.failures')
local flat = require('lib.flat')
local moved = require('store.moved')
local owner = require('store.owner')
local pending = require('store.pending')
local position = require('store.position')
local refs = require('store.refs')
local running = require('states.running')
local transition = require('store.transition')
local watchers = require('store.watchers')

local messages, replies = owner.without_redelivered(running.from_args(4)), {}

local function reply(request, result)
  local watcher, token = watchers.caller_of(request)
  if not watcher then return end
  replies[watcher] = replies[watcher] or {}
  flat.append(replies[watcher], token, result)
end

local has_moved = not moved.is_empty()
for _, message in ipairs(messages) do
  local how, result = unpack(call.args, message.at + 2, message.at + 3)
  -- A job that has moved since this run began is being undone, or is another run's.
  local is_current = not has_moved and not refs.is_redriven(message.ref) or pending.row(message.ref)
  if how == 'expired' then
    local failure = failures.of('Expired', 'The job did not start in time, and was not run.')
    message.ending = { reason = 'expired', failure = failure }
  else
    message.ending = { result = result }
  end
  local is_request = how ~= 'done' and how ~= 'expired'
  if is_request or not is_current then message.job = false end
  if is_request and is_current then reply(how, result) end
end
for watcher, fields in pairs(replies) do
  watchers.send(watcher, fields)
end
transition(messages, done)
return call.reply(position.first_unfinished())
