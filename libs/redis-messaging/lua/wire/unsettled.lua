-- Tells what ending a message or a dead letter would leave behind.
local journal = require('wire.journal')
local letters = require('wire.letters')
local undo_state = require('wire.undo_state')

local unsettled = {}

local STANDING_OUTCOMES =
  { '{"id":"[%d-]+"}', '{"id":"[%d-]+","result":', '"hasEffects":true', '"hasThrown":true' }

-- A journal's `undo_state`, if it has a step to undo or children that have not ended.
function unsettled.of_journal(text)
  local state = journal.has_begin_or_children(text) and undo_state.of(text)
  return state and state.is_unsettled and state or nil
end

-- Whether a set's outcomes have a child that has finished, or may have taken effect.
local function has_standing_child(outcomes)
  for _, pattern in ipairs(STANDING_OUTCOMES) do
    if string.find(outcomes, pattern) then return true end
  end
end

-- The same for a letter's fields. If its entry was trimmed, it has no payload and its undo can't
-- run. Children that stand are barriers too, since a cancel would only keep it from going on.
function unsettled.of_letter(fields)
  local text = letters.get(fields, 'steps')
  local state = letters.get(fields, 'reason') ~= 'trimmed' and unsettled.of_journal(text)
  if not state then return nil end
  for token, at in string.gmatch(text, '\n{"children":"([^"]+)","name":()') do
    local name, outcomes = journal.name_at(text, at), journal.outcomes_line(text, token)
    local has_undo = journal.find(text, '{"begin":' .. name .. ',')
    if at > state.first_undo_at and outcomes and not has_undo and has_standing_child(outcomes) then
      table.insert(state.barriers, name)
    end
  end
  return state
end

-- The names of the steps and sets of children whose work may stay, as a JSON array.
function unsettled.standing_after(text, will_undo)
  local names, is_settled = {}, {}
  for _, step in ipairs(undo_state.steps_of(text)) do
    local is_undone = step.is_undone or will_undo and (step.has_undo or step.outer)
    local stands = not is_undone and (step.ended_at or will_undo)
    if stands then names[#names + 1] = step.name end
    is_settled[step.name] = is_undone or stands
  end
  for at in string.gmatch('\n' .. text, '\n{"children":"[^"]+","name":()') do
    local name = journal.name_at(text, at - 1)
    if not is_settled[name] then
      names[#names + 1], is_settled[name] = name, true
    end
  end
  return '[' .. table.concat(names, ',') .. ']'
end

return unsettled
