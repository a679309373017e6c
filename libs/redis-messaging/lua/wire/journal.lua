-- Searches the text of a message's journal. `JournalLine` in src/wire describes its lines.
local journal = {}

local NEWLINE = string.byte('\n')

-- The position of the first line that starts with this text.
function journal.find(text, start)
  local at = string.find(text, start, 1, true)
  if not at or at == 1 or string.byte(text, at - 1) == NEWLINE then return at end
  at = string.find(text, '\n' .. start, at, true)
  return at and at + 1
end

-- The position of the first line of a kind, such as 'begin'.
function journal.find_kind(text, kind)
  return journal.find(text, '{"' .. kind .. '":')
end

-- The same for the last one, or 0.
local function find_last(text, kind)
  local last, at = 0, journal.find_kind(text, kind)
  while at do
    last, at = at, string.find(text, '\n{"' .. kind .. '":', at, true)
    at = at and at + 1
  end
  return last
end

-- The JSON string that starts at a position, with its quotes.
function journal.name_at(text, from)
  local at = string.find(text, '["\\]', from + 1)
  while at and string.sub(text, at, at) ~= '"' do
    at = string.find(text, '["\\]', at + 2)
  end
  return string.sub(text, from, at)
end

-- The number in a line such as {"version":2}.
function journal.number_of(text, kind)
  local at = journal.find_kind(text, kind)
  return at and tonumber(string.match(text, ':(%d+)', at))
end

-- Whether a step, a wait or a set of children has begun. Other lines are only notes about a run.
function journal.has_steps(text)
  for _, kind in ipairs({ 'version', 'begin', 'wait', 'children' }) do
    if journal.find_kind(text, kind) then return true end
  end
  return journal.find(text, '[') ~= nil
end

-- Only such a journal can have something to undo.
function journal.has_begin_or_children(text)
  return journal.find_kind(text, 'begin') or journal.find_kind(text, 'children')
end

-- Whether somebody has decided to undo the message, since its last redrive.
function journal.is_undoing(text)
  return find_last(text, 'undoing') > find_last(text, 'redriven')
end

function journal.is_cancelled(text)
  return journal.is_undoing(text)
    and string.find(text, '^{"undoing":"cancelled"', find_last(text, 'undoing')) ~= nil
end

local indexes = { children = {}, ended = {} }

-- The `positions` of the lines of a kind by their set's token, and their `count`. A parent may have
-- 1,000 sets, so each text is searched once.
local function index_of(text, kind)
  if indexes[kind][text] then return indexes[kind][text] end
  local positions, count, at = {}, 0, journal.find_kind(text, kind)
  while at do
    local token = string.match(text, '^[^:]*:"([^"]*)', at)
    positions[token], count = positions[token] or at, count + 1
    at = string.find(text, '\n{"' .. kind .. '":', at, true)
    at = at and at + 1
  end
  indexes[kind][text] = { positions = positions, count = count }
  return indexes[kind][text]
end

function journal.has_set(text, token)
  return index_of(text, 'children').positions[token] ~= nil
end

-- About how many sets of children have yet to end.
function journal.count_open_sets(text)
  return index_of(text, 'children').count - index_of(text, 'ended').count
end

-- The line with the outcomes of a set of children, once they have all ended.
function journal.outcomes_line(text, token)
  local at = index_of(text, 'ended').positions[token]
  return at and string.sub(text, at, (string.find(text, '\n', at, true)))
end

-- The line for a decision to undo. See `store.give_up` for the ending.
function journal.decision_line(ending)
  local start = '{"undoing":"%s","attempts":%d,"passes":"%s","error":'
  return string.format(start, ending.reason, ending.attempts or 0, ending.passes)
    .. ending.failure
    .. '}\n'
end

-- The journal of a redriven message. One that has only the results of steps needs no mark.
function journal.after_redrive(text)
  return journal.find(text, '{') and text .. '{"redriven":true}\n' or text
end

return journal
