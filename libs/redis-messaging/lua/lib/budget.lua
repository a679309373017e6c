-- How much work this call may still do. One call handles 500 entries or 4 MB, and then lets other
-- clients have their turn.
local budget = {}

local MAX_PAGE = 8

local left = 500
-- The cost of the largest value that this call has loaded.
local largest = 0

function budget.is_left()
  return left > 0
end

-- Counts one entry, and the values in its list of fields if it has one.
function budget.spend(fields)
  local count, bytes = fields and #fields or 0, 0
  for i = 1, count do
    bytes = bytes + #fields[i]
  end
  left = left - 1 - count * 0.02
  budget.spend_bytes(bytes)
end

function budget.spend_bytes(bytes)
  local cost = bytes / 8192
  left = left - cost
  if cost > largest then largest = cost end
end

-- How many of `wanted` entries to load with the next command. An entry's size is unknown until it
-- is loaded. So a call loads one first, and then as many as would fit at the largest size so far.
function budget.page_size(wanted)
  local fitting = largest > 0 and math.floor(left / largest) or 1
  return math.min(wanted, MAX_PAGE, math.max(fitting, 1))
end

function budget.reset(entries)
  left = entries
end

return budget
