-- send.lua, for an outbox's relay. The receipt has no expiry until expire_receipt.lua gives it one.
--
-- Keys and arguments: see send/batch.lua. The second argument is a deadline in epoch ms.
-- Result: the receipt, `NAMECLASH`, or `LAPSED` if the deadline has passed.
local clock = require('lib.clock')

local stream, receipt_key, deadline = KEYS[1], KEYS[2], tonumber(ARGV[2])

-- A relay sends a refused batch again. So a key of another type, or a command that the ACL denies,
-- must fail here and not after some entries have been added. These calls change nothing.
local function rehearse(receipt)
  redis.call('SET', receipt_key, receipt or '', 'XX', 'KEEPTTL')
  redis.call('PEXPIRE', receipt_key, '1', 'GT')
  redis.call('XLEN', stream)
  for i = 4, #KEYS do
    redis.call('GET', KEYS[i])
  end
  local at = 3
  while at <= #ARGV do
    local run = not tonumber(ARGV[at]) and require('send.runs').at(at)
    local operation = run and require('send.kinds')(run.kind)
    if operation and operation.rehearse then operation.rehearse(run) end
    at = at + 1 + (run and run.size or ARGV[at])
  end
end

local receipt = redis.call('GET', receipt_key)
if receipt and tonumber(string.match(receipt, '^%d+')) >= tonumber(ARGV[1]) then
  -- This is a write, so that a WAIT after the repeat covers the batch itself.
  redis.call('SET', receipt_key, receipt, 'KEEPTTL')
  return receipt
end

if clock.now() > deadline then return redis.error_reply('LAPSED The send came too late.') end
local refusal = (not receipt or #KEYS > 2) and require('send.check_name')(not receipt)
if refusal then return refusal end
rehearse(receipt)

receipt = require('send.batch')()
redis.call('SET', receipt_key, receipt)
return receipt
