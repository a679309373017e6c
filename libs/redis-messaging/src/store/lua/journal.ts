/** Lua that searches a message's journal, whose lines `JournalLine` describes. */
export const JOURNAL = `
-- Where the first line that starts with this text is.
local function find_line(steps, start)
  if string.sub(steps, 1, #start) == start then return 1 end
  local at = string.find(steps, '\\n' .. start, 1, true)
  return at and at + 1
end
local function last_line(steps, kind)
  local last, at = 0, find_line(steps, '{"' .. kind .. '":')
  while at do
    last, at = at, string.find(steps, '\\n{"' .. kind .. '":', at, true)
    at = at and at + 1
  end
  return last
end
-- Whether a step, a wait or a set of children has begun. Other lines only note something about a run.
local function has_steps(steps)
  for _, start in ipairs({ '[', '{"version":', '{"begin":', '{"wait":', '{"children":' }) do
    if find_line(steps, start) then return true end
  end
  return false
end
local function is_undoing(steps)
  return last_line(steps, 'undoing') > last_line(steps, 'redriven')
end
local function is_cancelled(steps)
  local at = last_line(steps, 'undoing')
  return at > last_line(steps, 'redriven') and string.find(steps, '^{"undoing":"cancelled"', at) ~= nil
end
local function decision_line(ending)
  return string.format('{"undoing":"%s","attempts":%d,"passes":"%s","error":', ending.reason, ending.attempts or 0, ending.passes)
    .. ending.failure .. '}\\n'
end
-- The line with the outcomes of a set of children, once they have all ended.
local function ended_line(steps, token)
  local at = find_line(steps, '{"ended":"' .. token .. '"')
  return at and string.sub(steps, at, (string.find(steps, '\\n', at, true)))
end
`;
