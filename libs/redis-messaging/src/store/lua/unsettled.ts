import type { Fragment } from '../legacy-script.js';
import { UNDO_STATE } from './undo-state.js';
import { WALK } from './walk.js';

/** Lua that tells what ending a message or a dead letter would leave behind. */
export const UNSETTLED: Fragment = {
  uses: [WALK, UNDO_STATE],
  lua: `
-- A journal's undo_state, if it has a step to undo or children that have not ended.
local function unsettled_state(steps)
  local state = (find_line(steps, '{"begin":') or find_line(steps, '{"children":')) and undo_state(steps)
  return state and state.is_unsettled and state or nil
end
-- Whether the line with a set's outcomes has a child that has finished, or may have taken effect.
local function has_standing_child(ended)
  for _, pattern in ipairs({ '{"id":"[%d-]+"}', '{"id":"[%d-]+","result":', '"hasEffects":true', '"hasThrown":true' }) do
    if string.find(ended, pattern) then return true end
  end
end
-- The same for a letter's fields. A letter whose entry was trimmed has no payload, so its undo can't run.
-- Children that stand are barriers too, since a cancel would only keep the letter from going on.
local function unsettled_letter(fields)
  local steps = recorded(fields, 'steps')
  local state = recorded(fields, 'reason') ~= 'trimmed' and unsettled_state(steps)
  if not state then return nil end
  for token, at in string.gmatch(steps, '\\n{"children":"([^"]+)","name":()') do
    local name, ended = name_at(steps, at), ended_line(steps, token)
    local has_undo = find_line(steps, '{"begin":' .. name .. ',')
    if at > state.first_undo_at and ended and not has_undo and has_standing_child(ended) then table.insert(state.barriers, name) end
  end
  return state
end
-- The names of the steps and sets of children whose work may stay, as a JSON array.
local function standing_after(steps, will_undo)
  local names, is_settled = {}, {}
  for _, step in ipairs(read_steps(steps)) do
    local is_undone = step.is_undone or will_undo and (step.has_undo or step.outer)
    local stands = not is_undone and (step.ended_at or will_undo)
    if stands then names[#names + 1] = step.name end
    is_settled[step.name] = is_undone or stands
  end
  for at in string.gmatch('\\n' .. steps, '\\n{"children":"[^"]+","name":()') do
    local name = name_at(steps, at - 1)
    if not is_settled[name] then names[#names + 1], is_settled[name] = name, true end
  end
  return '[' .. table.concat(names, ',') .. ']'
end
`,
};
