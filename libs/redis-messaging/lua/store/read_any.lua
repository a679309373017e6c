-- Reads from a list, an ordered stream or a plain stream, whichever the group has. `ordered_by` is
-- the field that holds an ordered group's keys, or ''.
--
-- It is apart from `store.read`, so that a plain read declares none of an ordered group's keys.
local read = require('store.read')
local keys = declare_keys('list')

return function(room, consumer, ordered_by)
  if keys.list then return read.list(room, consumer) end
  if ordered_by ~= '' then return require('store.read_ordered')(room, consumer, ordered_by) end
  return read.stream(room, consumer)
end
