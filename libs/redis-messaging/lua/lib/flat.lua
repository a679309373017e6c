-- Lists that hold names and values in turn, as an entry's fields and the replies of XINFO do.
local flat = {}

function flat.by_name(list)
  local named = {}
  for i = 1, #list, 2 do
    named[list[i]] = list[i + 1]
  end
  return named
end

function flat.append(list, name, value)
  local count = #list
  list[count + 1], list[count + 2] = name, value
end

return flat
