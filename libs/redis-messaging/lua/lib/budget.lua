-- How much work this call may still do. One call handles 500 entries or 4 MB, and then lets other
-- clients have their turn.
local budget = {}

local left = 500

function budget.is_left()
  return left > 0
end

-- Counts one entry, and the values in its list of fields if it has one.
function budget.spend(fields)
  local count, bytes = fields and #fields or 0, 0
  for i = 1, count do
    bytes = bytes + #fields[i]
  end
  left = left - 1 - count * 0.02 - bytes / 8192
end

function budget.spend_bytes(bytes)
  left = left - bytes / 8192
end

function budget.reset(entries)
  left = entries
end

return budget
