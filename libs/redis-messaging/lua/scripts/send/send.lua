-- Applies a batch of operations to one stream or queue, once however often the batch is sent. The
-- receipt holds the number and the results of this producer's last batch. So a repeat gets those
-- results, and an older batch that comes late does nothing.
--
-- It has no shebang, so that at `maxmemory` a repeat can still read its receipt.
--
-- Keys and arguments: see send/batch.lua. The second argument is the receipt's life in ms.
-- Result: the receipt, or `NAMECLASH` if the name would share keys with another.
local receipt_key, life = KEYS[2], ARGV[2]

local receipt = redis.call('GET', receipt_key)
if receipt and tonumber(string.match(receipt, '^%d+')) >= tonumber(ARGV[1]) then
  -- This is a write, so that a WAIT after the repeat covers the batch itself.
  redis.call('PEXPIRE', receipt_key, life)
  return receipt
end

local refusal = (not receipt or #KEYS > 2) and require('send.check_name')(not receipt)
if refusal then return refusal end

receipt = require('send.batch')()
redis.call('SET', receipt_key, receipt, 'PX', life)
return receipt
