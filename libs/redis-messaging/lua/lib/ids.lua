-- Stream ids. Their halves are too large for Lua's numbers, so they are compared as text.
local ids = {}

-- No entry comes after this id.
ids.LAST = '18446744073709551615-0'

-- No id that Redis takes from its clock is below this. Ids that a program numbers itself are, and
-- may be used again.
ids.EARLIEST_CLOCK = 1000000000000

function ids.is_before(a, b)
  local a_time, a_sequence = string.match(a, '(%d+)-(%d+)')
  local b_time, b_sequence = string.match(b, '(%d+)-(%d+)')
  if a_time == b_time then
    a_time, b_time = a_sequence, b_sequence
  end
  if #a_time ~= #b_time then return #a_time < #b_time end
  return a_time < b_time
end

-- The next id. If Lua can't add exactly, it is the id itself.
function ids.after(id)
  local time, sequence = string.match(id, '(%d+)-(%d+)')
  return #sequence > 13 and id or time .. '-' .. (sequence + 1)
end

-- In epoch ms.
function ids.time_of(id)
  return tonumber(string.match(id, '%d+'))
end

return ids
