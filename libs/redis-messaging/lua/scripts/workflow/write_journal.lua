#!lua flags=allow-oom
-- Adds lines to the journals of messages that this consumer holds.
--
-- A replay starts with an empty journal, so `store.generations` remembers each step that was
-- undone, with its next generation and the state 'undoing', 'undone' or 'begun'. If two copies of a
-- message may have used one step key, it is marked as `shared`, and neither may undo what the other
-- relies on.
--
-- Arguments, for each write: ref, delivery count, and a `FencedWrite` with its `Writer` as JSON.
-- Result: for each, the lines that it made ('' for none), or one of `store.denials`.
local call = require('store.call')
local denials = require('store.denials')
local generations = require('store.generations')
local journal = require('wire.journal')
local journals = require('store.journals')
local running = require('states.running')

local function generation_of(write)
  local generation, state = generations.recall(write.subject .. ' ' .. write.name)
  return generation or 0, state
end

local function remember(message, write, name, generation, state)
  generations.remember(write.subject, name, generation, state)
  if message.job then
    require('store.child_generations').note_write(message, write.subject, name)
  end
end

local function is_shared(write)
  return generations.recall(write.subject .. ' shared') ~= nil
end

-- Whether an earlier copy of the message may have run to its end.
local function may_have_finished(message, write)
  return write.isFirst and (write.isReplay or generations.is_replay(message))
end

-- For each kind of write, a function that returns its lines or a denial.
local LINES = {}

function LINES.check()
  return ''
end

function LINES.threw(_, write)
  return '{"threw":' .. write.name .. '}\n'
end

function LINES.begin(message, write)
  if not write.generation then return '{"begin":' .. write.name .. '}\n' end
  local generation, state = generation_of(write)
  if state == 'undoing' then return denials.UNDO_UNFINISHED end
  generation = math.max(generation, write.generation)
  local line = '{"begin":' .. write.name .. ',"generation":' .. generation .. '}\n'
  if state == 'undone' then
    remember(message, write, write.name, generation, 'begun')
  elseif state == 'begun' or may_have_finished(message, write) then
    local is_repeat = journal.find(journals.read({ message })[1], line)
    if not is_repeat then remember(message, write, 'shared', 0, 'noted') end
  end
  return line
end

local function undo_line(message, write, new_state)
  local generation, state = generation_of(write)
  -- A repeat of this write must not be taken for the end of the next generation.
  if generation <= write.generation or state == 'undoing' then
    remember(message, write, write.name, write.generation + 1, new_state)
  end
  return '{"' .. write.kind .. '":' .. write.name .. '}\n'
end

function LINES.undo(message, write)
  return is_shared(write) and denials.SHARED or undo_line(message, write, 'undoing')
end

function LINES.undone(message, write)
  return undo_line(message, write, 'undone')
end

function LINES.children(message, write)
  local is_replay = may_have_finished(message, write) or is_shared(write)
  return write.line .. (is_replay and '{"replay":true}\n' or '')
end

-- A step that keeps throwing must not grow its journal, so a new attempt takes back the last one's
-- `threw` line, if that ends the journal. Returns whether it did.
local function reopen(message, write)
  if not write.hasThrown or write.generation or write.notes ~= '' then return false end
  local text, threw = journals.read({ message })[1], LINES.threw(message, write)
  local last_attempt = '\n' .. LINES.begin(message, write) .. threw
  if string.sub('\n' .. text, -#last_attempt) ~= last_attempt then return false end
  journals.replace(message, string.sub(text, 1, -#threw - 1))
  return true
end

local function apply(message, write)
  -- A cancelled job still has to know that its step threw.
  local is_exempt = message.denial == denials.CANCELLED and write.kind == 'threw'
  if message.denial and not is_exempt then return message.denial end
  local result = LINES[write.kind](message, write)
  local lines = write.notes .. (type(result) == 'string' and result or '')
  if lines ~= '' and not reopen(message, write) then journals.add(message.ref, lines) end
  return result
end

local results = {}
for i, message in ipairs(denials.check(running.from_args(3))) do
  results[i] = apply(message, cjson.decode(call.args[message.at + 2]))
end
journals.flush()
return call.reply(results)
