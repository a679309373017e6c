-- `read.stream` for an ordered group, whose keys are in the field `by`. An entry whose key is busy
-- is blocked, and is not returned. The reply counts the entries with no key, and the blocked ones.
local blocked = require('states.blocked')
local entries = require('wire.entries')
local ordered_keys = require('store.ordered_keys')
local read = require('store.read')
local running = require('states.running')

return function(room, consumer, by)
  local behind, keyless = {}, 0
  local admitted, state, position = unpack(read.stream(room, consumer, function(entry)
    local id, key = entry[1], entries.key_of(entry[2], by)
    if not key then keyless = keyless + 1 end
    if not key or ordered_keys.join(id, key) then return true end
    behind[#behind + 1] = { ref = id, id = id, state = running }
  end))
  ordered_keys.flush()
  if #behind > 0 then require('store.transition')(behind, blocked) end
  return { admitted, state, position or false, keyless, #behind }
end
