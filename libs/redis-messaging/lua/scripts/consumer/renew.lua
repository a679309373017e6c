#!lua flags=allow-oom
-- Renews the leases that this consumer still has. A bare XCLAIM would steal back a lost one, and
-- would drop the row of a trimmed entry. The caller gives such a message up, in another script.
--
-- Arguments: the lease in ms, then a ref and its delivery count for each message.
-- Result: for each, a `Renewal`.
local call = require('store.call')
local refs = require('store.refs')
local keys = declare_keys('heads', 'moved', 'queues_in_use')

local lease = tonumber(call.args[1])
local has_slots = redis.call('GET', keys.queues_in_use) == 'slots'

local function renew(ref, count)
  local key, id = refs.split(ref)
  local row = redis.pcall('XPENDING', key, call.group, id, id, 1, call.consumer)
  if row.err and not string.find(row.err, 'NOGROUP') then error(row) end
  local _, _, idle, current_count = unpack(row[1] or {})
  if current_count ~= count then return 'lost' end
  if refs.entry(ref) then
    redis.call('XCLAIM', key, call.group, call.consumer, 0, id, 'JUSTID')
    return 'kept'
  end
  local message_id = refs.is_redriven(ref) and redis.call('HGET', keys.moved, ref) or ref
  if not has_slots and redis.call('HEXISTS', keys.heads, message_id) == 0 then return 'trimmed' end
  -- Giving it up would free its key or its slot while it still runs. So it keeps what is left of
  -- its lease, and is told that it is lost before a sweep can pass the key on.
  return idle < lease * 0.7 and 'kept' or 'lost'
end

local renewals = {}
for i = 2, #call.args, 2 do
  renewals[#renewals + 1] = renew(call.args[i], tonumber(call.args[i + 1]))
end
return call.reply(renewals)
