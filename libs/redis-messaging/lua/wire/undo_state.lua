-- Reads from a journal what a cancel or a repair has to know. Names stay JSON.
local journal = require('wire.journal')

local undo_state = {}

-- What each kind of line says about its step. `rest` is the position after the step's name.
local READERS = {}

function READERS.begin(step, line)
  if step.is_undone then
    step.began_at, step.is_undone, step.has_undo, step.ended_at = line.at, nil, nil, nil
  end
  step.has_undo = step.has_undo or string.find(line.text, '^,"generation"', line.rest)
  step.threw_at = nil
end

function READERS.done(step, line)
  step.ended_at = step.ended_at or line.at
end

function READERS.threw(step, line)
  step.threw_at = step.threw_at or line.at
end

READERS.caught = READERS.threw

function READERS.nested(step, line, by_name)
  local outer_at = string.match(line.text, '^,"inside":()', line.rest)
  step.outer = outer_at and journal.name_at(line.text, outer_at)
  if by_name[step.outer] then by_name[step.outer].has_inner = true end
end

function READERS.undone(step, _, by_name)
  step.is_undone = true
  for _, inner in pairs(step.has_inner and by_name or {}) do
    if inner.outer == step.name then
      inner.is_undone, inner.outer = true, nil
    end
  end
end

-- The journal's steps, in the order in which they first appear.
function undo_state.steps_of(text)
  local by_name, steps, line = {}, {}, { text = text, at = 1 }
  while line.at <= #text do
    -- A step's result is an array. Any other line is an object whose first member names its kind.
    local kind, name_at = string.match(text, '^{"(%a+)":()', line.at)
    local read = READERS[kind or 'done']
    if read then
      local name = journal.name_at(text, name_at or line.at + 1)
      line.rest = (name_at or line.at + 1) + #name
      if not by_name[name] then
        by_name[name] = { name = name, began_at = line.at }
        steps[#steps + 1] = by_name[name]
      end
      read(by_name[name], line, by_name)
    end
    line.at = (string.find(text, '\n', line.at, true) or #text) + 1
  end
  return steps
end

-- Returns:
--
-- - `to_undo`: the steps whose undo has not run, and `first_undo_at`, where the first one began.
-- - `finished`: the steps that have finished, and have no undo.
-- - `barriers`: the steps with no undo that may have taken effect after one of `to_undo` began. If
--   there is one, the message is past its point of no return. `planUndo` has the same rule.
--   A step inside one that has an undo is in neither list, since that undo covers it.
-- - `open_sets`: the token and the line of each set of children that has not ended.
-- - `is_unsettled`: whether there is a step to undo, or such a set.
function undo_state.of(text)
  local state =
    { to_undo = {}, finished = {}, barriers = {}, open_sets = {}, first_undo_at = math.huge }
  local steps = undo_state.steps_of(text)
  for _, step in ipairs(steps) do
    if step.has_undo and not step.is_undone then
      table.insert(state.to_undo, step.name)
      state.first_undo_at = math.min(state.first_undo_at, step.began_at)
    end
  end
  for _, step in ipairs(steps) do
    if not (step.has_undo or step.outer or step.is_undone) then
      if step.ended_at then table.insert(state.finished, step.name) end
      local ended_at = step.ended_at or step.threw_at or math.huge
      if ended_at > state.first_undo_at then table.insert(state.barriers, step.name) end
    end
  end
  for line, token in string.gmatch('\n' .. text, '\n({"children":"([^"]+)"[^\n]*)') do
    if not journal.outcomes_line(text, token) then
      table.insert(state.open_sets, { token = token, line = line })
    end
  end
  state.is_unsettled = #state.to_undo + #state.open_sets > 0
  return state
end

return undo_state
