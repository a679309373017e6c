-- The message waits for an earlier message with the same ordered key. When its turn comes, it
-- becomes the key's head and is added to `retries`, due at once. See `store.ordered_keys`.
local claims = require('store.claims')
local consumers = require('wire.consumers')
local delayed = require('states.delayed')

local blocked = { name = 'blocked', is_pending = true }

function blocked.enter(messages)
  claims.move(messages, consumers.BLOCKED)
end

blocked.leave = delayed.leave

return blocked
