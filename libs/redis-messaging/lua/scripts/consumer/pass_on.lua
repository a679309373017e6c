#!lua flags=allow-oom
-- Delays the messages whose type another process handles, at no cost in attempts. That process
-- takes them from `store.for_type`. The others look at them again once they are due, in case it has
-- gone. The longer it has been away, and the more such messages there are, the later that is.
--
-- A type that the caller's contract lacks is waited for as long, from its first message on.
-- `unknown_types` goes by a hash of the name, which any sender can make long.
--
-- Arguments: one of the caller's own types, then for each message a ref, its delivery count, its
-- type, and 1 if that is unknown. Result: a `Passing` for each.
local call = require('store.call')
local delayed = require('states.delayed')
local for_type = require('store.for_type')
local handled_types = require('store.handled_types')
local running = require('states.running')
local transition = require('store.transition')
local keys = declare_keys('unknown_types')

-- A group forgets that it has waited for its unknown types, once none has come for this long.
local UNKNOWN_TYPES_LIFE_MS = '2592000000'
-- What counts as a type's absence while nothing is known of its process.
local ASSUMED_ABSENCE_MS = 10000
local DELAY_PER_MESSAGE_MS, MAX_DELAY_MS = 50, 60000

handled_types.note_gap(call.args[1])
local is_unsure = handled_types.may_be_incomplete()

-- Returns how long the type has been waited for, and whether that wait begins now.
local function absence_of(name, is_unknown)
  local absence = is_unsure and ASSUMED_ABSENCE_MS or handled_types.absence_of(name)
  if not is_unknown then return absence, false end
  local member = redis.sha1hex(name)
  local is_first = redis.call('ZADD', keys.unknown_types, 'NX', call.time(), member) == 1
  redis.call('PEXPIRE', keys.unknown_types, UNKNOWN_TYPES_LIFE_MS)
  if absence < handled_types.KEPT_MS then return absence, is_first and is_unsure end
  local waited = call.time() - redis.call('ZSCORE', keys.unknown_types, member)
  return math.max(waited, ASSUMED_ABSENCE_MS), is_first
end

local messages, absences, waiting, passings = running.from_args(4, 2), {}, {}, {}
local delay = math.min((for_type.count() + #messages) * DELAY_PER_MESSAGE_MS, MAX_DELAY_MS)
for i, message in ipairs(messages) do
  local name, is_unknown = unpack(call.args, message.at + 2, message.at + 3)
  local is_first = false
  if not absences[name] then
    absences[name], is_first = absence_of(name, is_unknown == '1')
  end
  local waits = absences[name] < handled_types.KEPT_MS
  message.type, message.due = name, call.time() + delay + math.floor(absences[name] / 20)
  if waits then waiting[#waiting + 1] = message end
  passings[i] = is_first and 'waits-first' or waits and 'waits' or 'unwanted'
end
for_type.add(transition(waiting, delayed))
return call.reply(passings)
