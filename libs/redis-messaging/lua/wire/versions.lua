-- The version of its handler under which a message began.
local journal = require('wire.journal')

local versions = {}

-- A suspended message of a version above 1 lists a mark such as [0,2] among its signals. So the
-- index of waiters can count each version at any size, and the mark goes when the signals do. A
-- signal's stored name is an array of two strings, so none starts like a mark.
versions.MARK = '[0,'

-- nil if the journal has no steps.
function versions.of(text)
  return journal.number_of(text, 'version') or journal.has_steps(text) and 1 or nil
end

function versions.mark(version)
  return string.format('%s%d]', versions.MARK, version)
end

-- The bounds, for BYLEX, of the waiters that are marks.
function versions.range_of_marks()
  return '[' .. versions.MARK, '(' .. versions.MARK .. ':'
end

function versions.is_mark(signal)
  return string.sub(signal, 1, #versions.MARK) == versions.MARK
end

return versions
