-- Tells whether a `Wait` has ended. See src/store for its members.
local journal = require('wire.journal')
local signals = require('wire.signals')
local keys = declare_keys('signal_prefix')

local waits = {}

local FEW_SETS = 20

function waits.signal_key(signal)
  return keys.signal_prefix .. signal
end

-- Returns nil if the wait is still open at `time`. Otherwise returns when it ended, in epoch µs,
-- the signal that ended it, if any, and that signal's payload. The payload is left out if it is
-- from the latest send, since the signal's hash has that payload.
function waits.end_of(wait, time, text)
  if wait.token then
    local outcomes = journal.outcomes_line(text, wait.token)
    return outcomes and string.match(outcomes, '"at":(%d+)') * 1000
  end
  local at, first, payload = (wait.deadline + 1) * 1000, nil, nil
  for _, signal in ipairs(wait.signals) do
    local sent_at, earlier_payload = signals.first_send(keys.signal_prefix .. signal, wait.since)
    if sent_at and sent_at < at then
      at, first, payload = sent_at, signal, earlier_payload
    end
  end
  if not first and time <= wait.deadline then return nil end
  return at, first, payload
end

-- How long to delay waking a parent after one set of its children has ended, in ms. Each run goes
-- through all the parent's sets, so a parent with many open sets waits to collect several outcomes.
function waits.gathering_time(open_sets)
  return open_sets > FEW_SETS and open_sets or 0
end

function waits.begin_line(wait)
  local line = '{"wait":%s,"since":%d,"until":%d%s}\n'
  local timeout = #wait.signals > 0 and ',"canTimeOut":true' or ''
  return string.format(line, wait.name, wait.since, wait.deadline, timeout)
end

-- The journal's line for a wait that has ended. `signal` and `payload` are from `waits.end_of`.
function waits.end_line(wait, signal, payload)
  if wait.token then return '{"joined":' .. wait.name .. '}\n' end
  local value = signal and (payload or redis.call('HGET', keys.signal_prefix .. signal, 'payload'))
  if value and wait.isAny then
    value = '{"name":' .. cjson.encode(cjson.decode(signal)[1]) .. ',"payload":' .. value .. '}'
  end
  return '{"woke":' .. wait.name .. (value and ',"value":' .. value or '') .. '}\n'
end

return waits
