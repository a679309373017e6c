#!lua flags=allow-oom
-- Fixes the deadlines of new waits, and stores the outcomes of those that have ended, in the order
-- in which they did.
--
-- Arguments, for each run: ref, delivery count, its `Wait`s as JSON, and lines to add first.
-- Result: for each, the lines that it made, or one of `store.denials`.
local budget = require('lib.budget')
local call = require('store.call')
local denials = require('store.denials')
local journal = require('wire.journal')
local journals = require('store.journals')
local running = require('states.running')
local signals = require('wire.signals')
local waits = require('store.waits')

local time = call.time()

local function is_earlier(a, b)
  return a.at < b.at or a.at == b.at and a.index < b.index
end

local function check(message, list, notes)
  local stored, answer, ends = notes, '', {}
  local function add(line, known)
    budget.spend_bytes(#line)
    stored, answer = stored .. line, answer .. (known or '') .. line
  end
  for index, wait in ipairs(list) do
    if wait.token then require('store.contents').load({ message }) end
    if not wait.token and not wait.since then
      wait.since, wait.deadline = wait.from or time, wait.deadline or time + wait.delay
      add(waits.begin_line(wait))
    end
    local at, signal, payload = waits.end_of(wait, time, message.journal)
    if at then
      ends[#ends + 1] = { at = at, index = index, signal = signal, payload = payload }
    elseif wait.isBeside then
      for _, name in ipairs(wait.signals) do
        signals.note_waiter(waits.signal_key(name), wait.deadline, time)
      end
    end
  end
  table.sort(ends, is_earlier)
  for i, ended in ipairs(ends) do
    if i > 1 and not budget.is_left() then break end
    budget.spend()
    local wait = list[ended.index]
    local outcomes = wait.token
      and not wait.hasOutcomes
      and journal.outcomes_line(message.journal, wait.token)
    add(waits.end_line(wait, ended.signal, ended.payload), outcomes)
  end
  if stored ~= '' then journals.add(message.ref, stored) end
  return answer
end

local results = {}
for i, message in ipairs(denials.check(running.from_args(4))) do
  local list, notes = unpack(call.args, message.at + 2, message.at + 3)
  results[i] = message.denial or check(message, cjson.decode(list), notes)
end
journals.flush()
return call.reply(results)
