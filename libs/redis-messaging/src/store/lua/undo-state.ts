import type { Fragment } from '../legacy-script.js';
import { JOURNAL } from './journal.js';

/**
 * Lua that reads from a journal what a cancel or a repair has to know. Names stay JSON.
 *
 * - `to_undo`: the steps whose undo has not run.
 * - `finished`: the steps that have finished, and have no undo.
 * - `barriers`: the steps with no undo that may have taken effect after one of `to_undo` began. If
 *   there is one, the message is past its point of no return. `planUndo` has the same rule.
 *   A step inside one that has an undo is in neither list, since that undo covers it.
 * - `open_sets`: the lines of the sets of children that have not ended.
 * - `is_unsettled`: there is a step to undo, or such a set.
 */
export const UNDO_STATE: Fragment = {
  uses: [JOURNAL],
  lua: `
local function name_at(steps, from)
  local at = string.find(steps, '["\\\\]', from + 1)
  while at and string.sub(steps, at, at) ~= '"' do at = string.find(steps, '["\\\\]', at + 2) end
  return string.sub(steps, from, at)
end
-- Calls back with each line's position, its first member's name, and where that member's value starts.
local function each_line(steps, visit)
  local at = 1
  while at <= #steps do
    local kind, value_at = string.match(steps, '^{"(%a+)":()', at)
    visit(at, kind or 'done', value_at or at + 1)
    at = (string.find(steps, '\\n', at, true) or #steps) + 1
  end
end
local KINDS = { begin = true, done = true, threw = true, caught = true, nested = true, undone = true }
local function read_steps(steps)
  local records, in_order = {}, {}
  each_line(steps, function(at, kind, value_at)
    if not KINDS[kind] then return end
    local name = name_at(steps, value_at)
    if not records[name] then
      records[name] = { name = name, began_at = at }
      in_order[#in_order + 1] = records[name]
    end
    local step = records[name]
    if kind == 'begin' then
      if step.is_undone then step.began_at, step.is_undone, step.has_undo, step.ended_at = at, nil, nil, nil end
      step.has_undo = step.has_undo or string.find(steps, '^,"generation"', value_at + #name)
      step.threw_at = nil
    elseif kind == 'done' then
      step.ended_at = step.ended_at or at
    elseif kind == 'undone' then
      step.is_undone = true
      for _, inner in ipairs(step.has_inner and in_order or {}) do
        if inner.outer == name then inner.is_undone, inner.outer = true, nil end
      end
    elseif kind == 'nested' then
      local outer_at = string.match(steps, '^,"inside":()', value_at + #name)
      step.outer = outer_at and name_at(steps, outer_at)
      if records[step.outer] then records[step.outer].has_inner = true end
    else
      step.threw_at = step.threw_at or at
    end
  end)
  return in_order
end
local function undo_state(steps)
  local state, first_undo_at = { to_undo = {}, finished = {}, barriers = {}, open_sets = {} }, math.huge
  local all = read_steps(steps)
  for _, step in ipairs(all) do
    if step.has_undo and not step.is_undone then
      table.insert(state.to_undo, step.name)
      first_undo_at = math.min(first_undo_at, step.began_at)
    end
  end
  for _, step in ipairs(all) do
    local is_final = not (step.has_undo or step.outer or step.is_undone)
    if is_final and step.ended_at then table.insert(state.finished, step.name) end
    local end_at = step.ended_at or step.threw_at or math.huge
    if is_final and end_at > first_undo_at then table.insert(state.barriers, step.name) end
  end
  for line, token in string.gmatch('\\n' .. steps, '\\n({"children":"([^"]+)"[^\\n]*)') do
    if not ended_line(steps, token) then table.insert(state.open_sets, { token = token, line = line }) end
  end
  state.first_undo_at = first_undo_at
  state.is_unsettled = #state.to_undo + #state.open_sets > 0
  return state
end
`,
};
