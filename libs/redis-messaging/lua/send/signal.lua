-- Sets signals that count for `keepFor` ms, and notifies each group that has a waiter for one. A
-- signal that still counts is a repeat, and changes nothing unless the run says to `replace` it.
-- Only a signal that `isEarly` is renewed by its repeats.
--
-- The run names its `stream`. The keys of a signal and of a group are its `signalPrefix`,
-- `waitersPrefix`, `notificationsPrefix` and `interruptsPrefix`, followed by their name.
--
-- Values: each signal's name and payload. Result: 1, or 0 for a repeat that changed nothing. With
-- `only_awaited`, it is `FULL` for a new signal that no message waits for.
local clock = require('lib.clock')
local interrupts = require('lib.interrupts')
local runs = require('send.runs')
local signals = require('wire.signals')

local signal = {}

-- The signals' keys and names.
local function read(run)
  local signal_keys, names = {}, {}
  for i = 1, run.size / 2 do
    names[i] = ARGV[run.first + 2 * i - 2]
    signal_keys[i] = run.signalPrefix .. names[i]
  end
  return signal_keys, names
end

function signal.rehearse(run)
  for _, key in ipairs((read(run))) do
    redis.call('HLEN', key)
  end
end

-- Returns the names of the signals that are no repeats, and by key what is stored for the others
-- and for any that has a hash already. Most signals have none, which one command can tell.
local function look_up(signal_keys, names, time)
  local stored = {}
  if redis.call('EXISTS', unpack(signal_keys)) == 0 then return names, stored end
  local new_names = {}
  for i, key in ipairs(signal_keys) do
    stored[key] = signals.load(key, time)
    if not stored[key].counts then new_names[#new_names + 1] = names[i] end
  end
  return new_names, stored
end

-- Returns the set of the names that a suspended message waits for.
local function notify_groups(run, names)
  local is_awaited = {}
  for group in pairs(#names > 0 and runs.group_names(run.stream) or {}) do
    local waiters, awaited = run.waitersPrefix .. group, {}
    for i = 1, redis.call('EXISTS', waiters) == 1 and #names or 0 do
      local name = names[i]
      if redis.call('ZLEXCOUNT', waiters, '[' .. name, '(' .. name .. ':') > 0 then
        awaited[#awaited + 1], is_awaited[name] = name, true
      end
    end
    if #awaited > 0 then
      redis.call('RPUSH', run.notificationsPrefix .. group, unpack(awaited))
      interrupts.send(run.interruptsPrefix .. group)
    end
  end
  return is_awaited
end

function signal.apply(run)
  local signal_keys, names = read(run)
  local time = clock.now() + run.skew
  local new_names, stored = look_up(signal_keys, names, time)
  -- Redis rolls nothing back. So the groups are notified first, and no signal is ever set
  -- unnoticed.
  local is_awaited = notify_groups(run, new_names)

  local lifetime, results = signals.lifetime_of(time, run.keepFor), {}
  local just_sent = { counts = true }
  for i, key in ipairs(signal_keys) do
    local payload, old = ARGV[run.first + 2 * i - 1], stored[key]
    if old and old.counts then
      if run.replace then signals.replace_payload(key, payload) end
      if old.is_early then signals.renew(key, lifetime) end
      results[i] = run.replace and '1' or '0'
    elseif run.only_awaited and not is_awaited[names[i]] and not (old and old.is_awaited) then
      results[i] = runs.FULL
    else
      if old and old.was_sent then signals.keep_earlier_send(key, run.replace and payload) end
      signals.store(
        key,
        clock.tick() + run.skew * 1000,
        payload,
        lifetime,
        old,
        is_awaited[names[i]]
      )
      if run.isEarly then signals.mark_early(key) end
      stored[key], results[i] = just_sent, '1'
    end
  end
  return results
end

return signal
