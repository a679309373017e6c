-- Releases the messages of a consumer whose leases have run out.
local attempts = require('store.attempts')
local budget = require('lib.budget')
local consumers = require('wire.consumers')
local failures = require('wire.failures')
local journals = require('store.journals')
local released = require('states.released')
local transition = require('store.transition')

local recovery = {}

-- Most deaths are no message's fault. From this many on, a message is marked before it runs, and
-- only a death during a marked run counts against it.
recovery.CRASHES_BEFORE_MARKING = 2

local CRASHED = 'Twice in a row, the process died or was blocked for longer than its lease while '
  .. 'this message ran with nothing else running. If the handler blocks the event loop, move that '
  .. 'work to a worker thread or raise "lease". Otherwise look for what ends the process, which is '
  .. 'often memory.'

local function give_up(message, record)
  local runs = (record.failures or 0) + (record.crashes or 0) + 1
  local failure = failures.of('Crashed', CRASHED)
  require('store.give_up').as(
    message,
    { reason = 'crashed', failure = failure, attempts = runs, has_run = true }
  )
end

-- A consumer of a version above 1 stores that before any step. So a message of its own with no
-- journal must not be taken for one of version 1.
local function note_version(message)
  local version = consumers.version_of(message.consumer)
  if version > 1 and message.ref == message.id and journals.read({ message })[1] == '' then
    journals.add(message.ref, '{"tried":' .. version .. '}\n')
    journals.flush()
  end
end

-- Returns how many it has recovered. If the consumer has not died, a lost reply has stranded them,
-- which is no crash. A message that keeps killing its process is given up, if `may_give_up`.
function recovery.recover(messages, has_died, may_give_up)
  local releasing, given_up = {}, 0
  for i, stored in ipairs(attempts.read(messages)) do
    if not budget.is_left() then break end
    budget.spend()
    local message, record = messages[i], cjson.decode(stored or '{}')
    local crashes, is_marked = record.crashes or 0, record.started or record.alone
    if not (has_died and record.alone and record.diedAlone) then
      if not next(record) then note_version(message) end
      if has_died and (crashes < recovery.CRASHES_BEFORE_MARKING or is_marked) then
        record.crashes, record.diedAlone, message.attempts = crashes + 1, record.alone, record
      end
      releasing[#releasing + 1] = message
    elseif may_give_up then
      give_up(message, record)
      given_up = given_up + 1
    end
  end
  transition(releasing, released)
  return #releasing + given_up
end

return recovery
