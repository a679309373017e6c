local lists = {}

-- Lua can pass fewer than 8,000 values to a command. An even number keeps pairs together.
local MAX_VALUES = 7000

-- One field of each item, with a prefix if one is given.
function lists.pluck(items, field, prefix)
  -- A copy is made at its full size at once, which is cheaper than growing a table.
  local values = { unpack(items) }
  for i = 1, #values do
    values[i] = prefix and prefix .. values[i][field] or values[i][field]
  end
  return values
end

-- The items that have a value in this field. It is the same list if all do.
function lists.having(items, field)
  local found, count = items, 0
  for i = 1, #items do
    if items[i][field] then
      count = count + 1
      if found ~= items then found[count] = items[i] end
    elseif found == items then
      found = { unpack(items, 1, count) }
    end
  end
  return found
end

-- The items that have no value in this field.
function lists.lacking(items, field)
  local found = {}
  for i = 1, #items do
    if not items[i][field] then found[#found + 1] = items[i] end
  end
  return found
end

-- The items that pass the test, and the others.
function lists.partition(items, test)
  local passed, others = {}, {}
  for i = 1, #items do
    local list = test(items[i]) and passed or others
    list[#list + 1] = items[i]
  end
  return passed, others
end

local function call_in_parts(command, key, values)
  local replies = {}
  for first = 1, #values, MAX_VALUES do
    local last = math.min(first + MAX_VALUES - 1, #values)
    local reply = redis.call(command, key, unpack(values, first, last))
    for _, member in ipairs(type(reply) == 'table' and reply or {}) do
      replies[#replies + 1] = member
    end
  end
  return replies
end

-- Runs a command on a key and all the values, unless there are none. The values are members or
-- pairs, with no options, since a long list takes several commands.
function lists.call(command, key, values)
  if #values > MAX_VALUES then return call_in_parts(command, key, values) end
  return #values > 0 and redis.call(command, key, unpack(values)) or {}
end

return lists
