/** Lua that searches a message's journal, whose lines `JournalLine` describes. */
export const JOURNAL = `
-- Where the first line that starts with this text is.
local function find_line(steps, start)
  return string.find('\\n' .. steps, '\\n' .. start, 1, true)
end
local function last_line(steps, kind)
  local last = 0
  for at in string.gmatch('\\n' .. steps, '()\\n{"' .. kind .. '":') do last = at end
  return last
end
local function is_undoing(steps)
  return last_line(steps, 'undoing') > last_line(steps, 'redriven')
end
-- The line with the outcomes of a set of children, once they have all ended.
local function ended_line(steps, token)
  local at = find_line(steps, '{"ended":"' .. token .. '"')
  return at and string.sub(steps, at, (string.find(steps, '\\n', at, true)))
end
`;
