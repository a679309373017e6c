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
local running = require('states.running')
local transition = require('store.transition')
local watchers = require('store.watchers')

local messages, replies = owner.without_redelivered(running.from_args(4)), {}
local has_moved = not moved.is_empty()
for _, message in ipairs(messages) do
  local how, result = unpack(call.args, message.at + 2, message.at + 3)
  -- A job that has moved since this run began is being undone, or is another run's.
  local is_current = not has_moved and not require('store.refs').is_redriven(message.ref)
    or pending.row(message.ref)
  local watcher, token = watchers.caller_of(how)
  if how == 'expired' then
    local failure = failures.of('Expired', 'The job did not start in time, and was not run.')
    message.ending = { reason = 'expired', failure = failure }
  else
    message.ending = { result = result }
  end
  if not is_current or how ~= 'done' and how ~= 'expired' then message.job = false end
  if is_current and watcher then
    replies[watcher] = replies[watcher] or {}
    flat.append(replies[watcher], token, result)
  end
end
for watcher, fields in pairs(replies) do
  watchers.tell(watcher, fields)
end
transition(messages, done)
return call.reply(position.first_unfinished())
