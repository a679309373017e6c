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

-- Fixes the times of a new wait, and returns its line.
local function begin(wait)
  if wait.token or wait.since then return '' end
  wait.since, wait.deadline = wait.from or time, wait.deadline or time + wait.delay
  return waits.begin_line(wait)
end

-- The waits that have ended, in the order in which they did.
local function ends_of(message, list)
  local ends = {}
  for index, wait in ipairs(list) do
    if wait.token then require('store.contents').load({ message }) end
    local at, signal, payload = waits.end_of(wait, time, message.journal)
    if at then
      ends[#ends + 1] = { at = at, index = index, signal = signal, payload = payload }
    elseif wait.isBeside then
      for _, name in ipairs(wait.signals) do
        signals.note_waiter(waits.signal_key(name), wait.deadline, time)
      end
    end
  end
  if #ends > 1 then table.sort(ends, is_earlier) end
  return ends
end

local function check(message, list, notes)
  local lines, answer = { notes }, {}
  for i, wait in ipairs(list) do
    answer[i] = begin(wait)
    lines[i + 1] = answer[i]
  end
  for i, ended in ipairs(ends_of(message, list)) do
    if i > 1 and not budget.is_left() then break end
    local wait = list[ended.index]
    local line = waits.end_line(wait, ended.signal, ended.payload)
    -- The journal has the outcomes of a set of children already, but the run may not.
    local outcomes = wait.token
      and not wait.hasOutcomes
      and journal.outcomes_line(message.journal, wait.token)
    budget.spend({ line })
    lines[#lines + 1], answer[#answer + 1] = line, (outcomes or '') .. line
  end
  local added = table.concat(lines)
  if added ~= '' then journals.add(message.ref, added) end
  return table.concat(answer)
end

local results = {}
for i, message in ipairs(denials.check(running.from_args(4))) do
  local list, notes = unpack(call.args, message.at + 2, message.at + 3)
  results[i] = message.denial or check(message, cjson.decode(list), notes)
end
journals.flush()
return call.reply(results)
