#!lua flags=allow-oom
-- Tells the group's breaker how some runs have ended. While it is open, only a trial counts.
--
-- Arguments: a `RunsReport` as JSON. Result: a `BreakerState`.
local breaker = require('store.breaker')
local call = require('store.call')

-- Trials that succeed without the step that failed show nothing of the provider. So many in a row
-- close the breaker anyway, since a deploy may have renamed the step.
local MAX_BYPASSES = 20

local report, open = cjson.decode(call.args[1]), breaker.find_open()
local trial, options = report.trial, report.options

if not open then
  local has_opened = report.marks ~= '' and breaker.count_runs(report)
  return call.reply(has_opened and 'opened' or 'closed')
end
if not trial then return call.reply('open') end

local function has_recovered()
  for _, step in ipairs(trial.finished) do
    if step == open.step then return true end
  end
  return open.bypasses + 1 >= MAX_BYPASSES
end

if trial.result == 'succeeded' and has_recovered() then
  breaker.close()
  return call.reply('recovered')
end
if trial.result == 'succeeded' then breaker.set('bypasses', open.bypasses + 1) end
if trial.result == 'failed' or trial.result == 'undecided' then
  breaker.set('openFor', options.openFor, 'trialAt', call.time() + options.openFor)
elseif trial.ref == open.trial then
  breaker.set('trialAt', call.time())
end
if trial.result == 'failed' and report.error ~= '' then breaker.note_failure(report) end
return call.reply('open')
