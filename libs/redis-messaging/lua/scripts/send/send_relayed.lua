-- send.lua, for an outbox's relay. The receipt has no expiry until expire_receipt.lua gives it one.
--
-- Each new batch has a higher revision than the last, unless the outbox's database has been
-- restored to an earlier time.
--
-- Keys and arguments: see send/batch.lua. The second argument is a deadline in epoch ms. One more
-- key and one more argument come last: the stream's latest revision, and the batch's (0 for none).
-- Result: the receipt, `NAMECLASH`, `LAPSED` if the deadline has passed, or `RESTORED <revision>`.
local clock = require('lib.clock')
local receipts = require('send.receipts')

local REVISION_LIFE_MS = '31536000000'

local stream, receipt_key, deadline = KEYS[1], KEYS[2], tonumber(ARGV[2])
local revision_key, revision = table.remove(KEYS), table.remove(ARGV)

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

local receipt, is_repeat = receipts.find()
if is_repeat then
  -- This is a write, so that a WAIT after the repeat covers the batch itself.
  redis.call('SET', receipt_key, receipt, 'KEEPTTL')
  return receipt
end

if clock.now() > deadline then return redis.error_reply('LAPSED The send came too late.') end
local refusal = (not receipt or #KEYS > 2) and require('send.check_name')(not receipt)
if refusal then return refusal end
local latest = redis.call('GET', revision_key)
if latest and tonumber(latest) >= tonumber(revision) then
  return redis.error_reply('RESTORED ' .. latest)
end
rehearse(receipt)

receipt = require('send.batch')()
redis.call('SET', receipt_key, receipt)
if revision ~= '0' then redis.call('SET', revision_key, revision, 'PX', REVISION_LIFE_MS) end
return receipt
