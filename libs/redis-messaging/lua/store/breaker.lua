-- A group's circuit breaker. `store.take_tripped` decides what starts while it is open.
--
-- While it is closed, the string `latest_runs` has the time of the last report, a space, and a mark
-- for each of the latest runs. While it is open, the hash `tripped` exists, with these fields:
--
-- - `error` and `step`: the latest failure as JSON, and its step or ''.
-- - `bypasses`: how many trials have succeeded since then without finishing that step.
-- - `openFor` and `trialAt`: the ms between trials, and when the next one is due.
-- - `trials` and `trial`: how many there have been, and the ref of the last.
-- - `triedUpTo`: the last released message that was a trial.
-- - `checkedUpTo`: the last ref that has been checked for an undo, or '' once all have been.
local call = require('store.call')
local flat = require('lib.flat')
local keys = declare_keys('tripped', 'latest_runs')

local breaker = {}

breaker.FAILED = 'x'
breaker.SUCCEEDED = '.'

-- If no run is reported for this long, the earlier runs no longer count.
local MEMORY_MS = 3600000

-- The fields of the hash, or nil if the breaker is closed.
function breaker.find_open()
  local fields = redis.call('HGETALL', keys.tripped)
  return fields[1] and flat.by_name(fields)
end

-- Call it only while the breaker is open. It takes names and values in turn.
function breaker.set(...)
  redis.call('HSET', keys.tripped, ...)
end

-- The ms until a trial is due, which is 0 if one is.
function breaker.trial_in(open)
  return math.max(open.trialAt - call.time(), 0)
end

-- `report` is a `RunsReport`.
function breaker.note_failure(report)
  breaker.set('error', report.error, 'step', report.step, 'bypasses', 0)
end

-- A deploy may have shortened the time between trials.
function breaker.limit_period(open, open_for)
  local excess = open.openFor - open_for
  if excess <= 0 then return end
  open.openFor, open.trialAt = open_for, open.trialAt - excess
  breaker.set('openFor', open.openFor, 'trialAt', open.trialAt)
end

function breaker.check_undos_again()
  redis.call('HDEL', keys.tripped, 'checkedUpTo')
end

-- Returns whether it was open.
function breaker.close()
  redis.call('DEL', keys.latest_runs)
  return redis.call('DEL', keys.tripped) == 1
end

local function has_failed_enough(latest, report)
  local options, streak = report.options, report.streak
  -- In a quiet group, a message could use up its attempts before there are `minimumRuns` runs. So a
  -- streak of failures that leaves a message one attempt also opens the breaker.
  if streak and string.sub(latest, -streak) == string.rep(breaker.FAILED, streak) then
    return true
  end
  local _, failures = string.gsub(latest, breaker.FAILED, '')
  return #latest >= options.minimumRuns and failures / #latest >= options.failureRate
end

-- Adds the marks of a `RunsReport`, and opens the breaker if too many runs have failed. Returns
-- whether it did.
function breaker.count_runs(report)
  local marks, failure, options = report.marks, report.error, report.options
  local time, earlier = string.match(redis.call('GET', keys.latest_runs) or '0 ', '(%d+) (.*)')
  if call.time() - time > MEMORY_MS then earlier = '' end
  -- With this window and the default rate, `minimumRuns` failures in a row always open the breaker.
  local size = 2 * options.minimumRuns
  -- Runs that are reported together have no known order, so they all count.
  local latest = string.sub(earlier .. marks, -math.max(size, #marks))
  if failure == '' or not has_failed_enough(latest, report) then
    local stored = call.time() .. ' ' .. string.sub(latest, -size)
    redis.call('SET', keys.latest_runs, stored, 'PX', MEMORY_MS)
    return false
  end
  local trial_at = call.time() + options.openFor
  breaker.set('openFor', options.openFor, 'trialAt', trial_at, 'trials', 0)
  breaker.note_failure(report)
  require('store.bulk_reads').forbid()
  return true
end

return breaker
