-- An earlier message of its ordered key has not ended. Once that has, this one becomes the key's
-- head and falls due among the retries. See `store.ordered_keys`.
local claims = require('store.claims')
local consumers = require('wire.consumers')
local delayed = require('states.delayed')

local blocked = { name = 'blocked', is_pending = true }

function blocked.enter(messages)
  claims.move(messages, consumers.BLOCKED)
end

blocked.leave = delayed.leave

return blocked
