-- A take while the group's breaker is open. It hands out only undos, and a trial when one is due.
--
-- New entries stay unread, and queued messages stay in their queues. Any other message that becomes
-- ready is released, so that no take has to look at it twice.
local breaker = require('store.breaker')
local budget = require('lib.budget')
local call = require('store.call')
local delayed = require('states.delayed')
local journal = require('wire.journal')
local key_limits = require('store.key_limits')
local letters = require('wire.letters')
local lists = require('lib.lists')
local queue_members = require('wire.queue_members')
local queued = require('states.queued')
local read = require('store.read')
local refs = require('store.refs')
local released = require('states.released')
local running = require('states.running')
local scan = require('store.scan')
local skipped = require('store.skipped')
local take = require('store.take')
local transition = require('store.transition')

local PAGE = 100
local RELEASED = { 'released' }
-- An undo whose key is at a limit is looked at again after this long.
local LIMITED_MS = 1000

local open, options
-- Set if another take right away would find more messages.
local has_more = false

local function fields_of(message)
  local fields = message.entry or (refs.entry(message.ref) or {})[2]
  budget.spend(fields)
  return fields or {}
end

-- A decision to undo always moves a message to the redriven stream.
local function is_undo(message)
  budget.spend()
  return refs.is_redriven(message.ref)
    and journal.is_undoing(letters.get(fields_of(message), 'steps'))
end

-- Whether the limits of the message's key let it start. If so, it now counts against them.
local function admit(message)
  local rules = options.rules
  if not (rules and (rules.keyConcurrency or rules.keyRateLimit)) then return true end
  local key = queue_members.key_of((queue_members.queue_of(fields_of(message), rules)))
  if key_limits.lacks_slot(rules, key) or key_limits.wait(rules, key) > 0 then return false end
  key_limits.count(rules, key, message, fields_of)
  return true
end

local function admit_undos(undos)
  local admitted, limited = lists.partition(undos, admit)
  for _, message in ipairs(limited) do
    message.due = call.time() + LIMITED_MS
  end
  transition(limited, delayed)
  return admitted
end

local function release_all_but_undos(messages)
  local undos, others = lists.partition(messages, is_undo)
  has_more = #transition(others, released) > 0 or has_more
  return admit_undos(undos)
end

-- The undos that were released or queued before the breaker opened, or have been given back since.
local function take_waiting_undos(room)
  local after, undos = open.checkedUpTo or refs.of_redriven(''), {}
  if after == '' or room == 0 then return {} end
  local page = scan.pending_after(after, PAGE)
  for _, message in ipairs(page) do
    if #undos == room or not budget.is_left() then break end
    local is_waiting = message.state == released or message.state == queued
    if is_waiting and is_undo(message) then undos[#undos + 1] = message end
    after = message.ref
  end
  breaker.set('checkedUpTo', #page > 0 and after or '')
  has_more = has_more or #page > 0
  return take.these(admit_undos(undos))
end

local function first_admitted(messages)
  for _, message in ipairs(messages) do
    local is_skipped = not refs.is_redriven(message.ref) and skipped.has(message.id)
    if not is_skipped and not is_undo(message) and admit(message) then
      breaker.set('triedUpTo', message.ref)
      return take.these({ message })[1]
    end
  end
end

-- Picks the next released message in rotation, skipping the message of the last trial.
local function next_released()
  local function is_other(message)
    return message.ref ~= open.trial
  end
  for _, after in ipairs({ open.triedUpTo or '', '' }) do
    local found =
      first_admitted((lists.partition(scan.pending_after(after, PAGE, RELEASED), is_other)))
    if found then return found end
  end
end

local function next_new()
  read.ignore_breaker()
  local found, is_behind = options.next_new()
  has_more = has_more or not found and is_behind
  return found
end

-- Trials alternate between new and released messages, since either kind may be what is failing.
local function take_trial()
  local first, second = next_new, next_released
  if open.trials % 2 == 1 then
    first, second = second, first
  end
  local trial = first() or second()
  -- The last trial's message goes again only once it is known that no other is ready.
  if not (trial or has_more) then trial = first_admitted(scan.pending_after('', 1, RELEASED)) end
  if not trial then return nil end
  breaker.set('trial', trial.ref, 'trials', open.trials + 1, 'trialAt', call.time() + open.openFor)
  return trial
end

-- `given_open` is from `breaker.find_open`. `given` has the `room` for messages, the `turn` of
-- `take.ready`, the group's `rules` if it has queues, and the function `next_new`. That function
-- delivers one unread or queued message, if it can, and also returns whether there is more to read.
--
-- Returns the messages, the ms until there may be more, and the trial's ref or false.
return function(given_open, given)
  open, options = given_open, given
  local trial_in = breaker.trial_in(open)
  local trial = trial_in == 0 and options.room > 0 and take_trial()
  local messages = { trial or nil }
  local function add(more)
    for _, message in ipairs(more) do
      messages[#messages + 1] = message
    end
  end

  add(take_waiting_undos(options.room - #messages))
  local undos, _, due_in = take.ready({
    to = running,
    consumer = call.consumer,
    room = options.room - #messages,
    turn = options.turn,
    screen = release_all_but_undos,
  })
  add(undos)
  local next_in = math.min(due_in or math.huge, trial_in > 0 and trial_in or open.openFor)
  return messages, has_more and 0 or next_in, trial and trial.ref or false
end
