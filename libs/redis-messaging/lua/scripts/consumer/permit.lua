#!lua flags=allow-oom
-- Takes back unused permits, and grants more under the group's rate limit.
--
-- Arguments: the handler's `max` and `per`, how many are wanted, then the unused `Permits`.
-- Result: a `Grant`.
local call = require('store.call')
local permits = require('store.permits')
local rules = require('store.rules')

local max, per, wanted = unpack(call.args, 1, 3)
local limit = (rules.stored() or {}).rateLimit or { max = tonumber(max), per = tonumber(per) }
permits.take_back(limit, 4)
local count = permits.available(limit, tonumber(wanted))
local granted, wait = permits.grant(limit, count)
return call.reply({ granted, count < tonumber(wanted) and wait or 0 })
