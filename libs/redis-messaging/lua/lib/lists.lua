local lists = {}

-- One field of each item, with a prefix if one is given.
function lists.pluck(items, field, prefix)
  local values = {}
  for i = 1, #items do
    values[i] = prefix and prefix .. items[i][field] or items[i][field]
  end
  return values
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

-- Runs a command on a key and all the values, unless there are none.
function lists.call(command, key, values)
  return #values > 0 and redis.call(command, key, unpack(values)) or {}
end

return lists
