-- The group's rate limit. A consumer starts a message only with a permit, which counts as a start
-- from when it is granted. A consumer hands back the permits that it has not used.
local call = require('store.call')
local clock = require('lib.clock')
local starts = require('lib.starts')
local keys = declare_keys('starts')

local permits = {}

local MAX_PER_CALL = 500

-- The call's arguments from `first` on are a count and a time for each grant that is handed back.
function permits.take_back(limit, first)
  for at = first, #call.args, 2 do
    starts.remove(keys.starts, limit, call.args[at], call.args[at + 1])
  end
end

function permits.available(limit, wanted)
  return starts.room(keys.starts, limit, math.min(wanted, MAX_PER_CALL))
end

-- Grants `count` permits, which must be available. Returns them as `Permits`, and the ms until the
-- next permit is available.
function permits.grant(limit, count)
  starts.add(keys.starts, limit, count)
  return { count, clock.now() }, starts.wait(keys.starts, limit)
end

return permits
