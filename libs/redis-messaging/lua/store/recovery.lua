-- Recovers messages that no live consumer holds and no state accounts for.
local attempts = require('store.attempts')
local budget = require('lib.budget')
local call = require('store.call')
local consumers = require('wire.consumers')
local failures = require('wire.failures')
local journals = require('store.journals')
local moved = require('store.moved')
local refs = require('store.refs')
local released = require('states.released')
local transition = require('store.transition')

local recovery = {}

-- Most crashes are not caused by a message. After this many, a message is marked before it runs,
-- and only a crash during a marked run counts against it.
recovery.CRASHES_BEFORE_MARKING = 2

local DECADES_MS = '1000000000000'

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

-- A consumer with a version above 1 stores its version only when a step begins. If it loses a
-- message before then, this records the version, so the message is not mistaken for version 1.
local function note_version(message)
  local version = consumers.version_of(message.consumer)
  if version > 1 and message.ref == message.id and journals.read({ message })[1] == '' then
    journals.add(message.ref, '{"tried":' .. version .. '}\n')
    journals.flush()
  end
end

-- Returns how many messages it recovered. If their consumer is still alive, a lost reply stranded
-- them, which doesn't count as a crash. A message that keeps killing its process is given up, if
-- `may_give_up`.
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

-- Whether another program has deleted the entry of a message that has failed or crashed. Call it
-- for a ref that has no pending row. This library deletes a message's attempts when it ends the
-- message, so attempts with no entry point to another program.
function recovery.was_deleted(ref)
  return attempts.read({ { ref = ref } })[1] and not refs.entry(ref)
end

-- Ends a message that is due or holds a key, but has no pending row. Another program has
-- acknowledged or deleted it, or it was skipped before its key came free.
function recovery.end_unlisted(ref)
  budget.spend()
  local message = moved.identify({ { ref = ref, state = require('states.delayed') } })[1]
  if recovery.was_deleted(ref) then return require('store.give_up').cancel(message) end
  message.job = false
  transition({ message }, require('states.dropped'))
end

-- Releases a page of the entries that another program has left with no owner, as XNACK does.
function recovery.release_ownerless(stream, page)
  -- XPENDING can't select these entries by consumer, but it reports them as idle since 1970.
  local rows = redis.call('XPENDING', stream.key, call.group, 'IDLE', DECADES_MS, '-', '+', page)
  for _, row in ipairs(rows) do
    local id, _, _, count = unpack(row)
    -- XNACK FATAL sets the count to 2^63 - 1. That can't be incremented, so it is useless as a
    -- fence.
    if count > 2 ^ 53 then
      row[4] = 1
      redis.call(
        'XCLAIM',
        stream.key,
        call.group,
        consumers.RELEASED,
        0,
        id,
        'RETRYCOUNT',
        1,
        'JUSTID'
      )
    end
  end
  transition(require('store.find').in_rows(rows, stream.mark), released)
  return #rows
end

return recovery
