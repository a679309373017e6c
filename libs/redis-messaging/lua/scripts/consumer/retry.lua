#!lua flags=allow-oom
-- Delays messages until their retries are due. A run that has ended didn't kill its process, so the
-- message's crashes are forgotten.
--
-- Arguments, for each message: ref, delivery count, delay in ms, failures so far, error, the
-- largest batch that it may join ('' for any), the breaker's trials that it has been ('' for
-- none), and since when it has waited for an encryption key ('' if it doesn't). The error is '' if
-- it is that of the message before, and 'null' if the run only asked to be tried later.
-- Result: for each, 1 if it was delayed.
local attempts = require('store.attempts')
local call = require('store.call')
local delayed = require('states.delayed')
local running = require('states.running')
local transition = require('store.transition')

local messages, failure = running.from_args(8), nil
for _, message in ipairs(messages) do
  local delay, failures, own_failure, batch_limit, trials, key_wait_since =
    unpack(call.args, message.at + 2, message.at + 7)
  if own_failure ~= '' then failure = own_failure end
  message.due = call.time() + delay
  message.attempts = {
    failures = tonumber(failures),
    error = failure,
    batchLimit = tonumber(batch_limit),
    trials = tonumber(trials),
    keyWaitSince = tonumber(key_wait_since),
  }
  if failure == 'null' then
    message.attempts.error, message.attempts.isPostponed = attempts.of(message.ref).error, true
  end
end
transition(messages, delayed)

local results = {}
for i, message in ipairs(messages) do
  results[i] = message.state == delayed and 1 or 0
end
return call.reply(results)
