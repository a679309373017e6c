#!lua flags=allow-oom
-- Tells the group's breaker how some runs have ended. While it is open, only a trial counts.
--
-- Arguments: a `RunsReport` as JSON. Result: a `BreakerState`.
local breaker = require('store.breaker')
local call = require('store.call')

local report, open = cjson.decode(call.args[1]), breaker.find_open()
local trial, options = report.trial, report.options

if not open then
  local has_opened = report.marks ~= '' and breaker.count_runs(report.marks, report.error, options)
  return call.reply(has_opened and 'opened' or 'closed')
end
if not trial then return call.reply('open') end

if trial.result == 'succeeded' then
  breaker.close()
  return call.reply('recovered')
elseif trial.result == 'unused' and trial.ref == open.trial then
  breaker.set('trialAt', call.time())
elseif trial.result ~= 'unused' then
  breaker.set('openFor', options.openFor, 'trialAt', call.time() + options.openFor)
end
if report.error ~= '' then breaker.set('error', report.error) end
return call.reply('open')
