-- A receipt holds the number and the results of its producer's last batch. So a repeat gets those
-- results, and an older batch that comes late does nothing. See send/batch.lua for the keys.
local receipts = {}

-- The receipt if there is one, and whether it answers this batch.
function receipts.find()
  local receipt = redis.call('GET', KEYS[2])
  return receipt, receipt and tonumber(string.match(receipt, '^%d+')) >= tonumber(ARGV[1])
end

-- Calls `apply` unless the batch is a repeat. That gets whether this is the producer's first batch,
-- and returns the receipt or an error. The script's second argument is the receipt's life in ms.
function receipts.once(apply)
  local receipt, is_repeat = receipts.find()
  if is_repeat then
    -- This is a write, so that a WAIT after the repeat covers the batch itself.
    redis.call('PEXPIRE', KEYS[2], ARGV[2])
    return receipt
  end
  receipt = apply(not receipt)
  if type(receipt) == 'string' then redis.call('SET', KEYS[2], receipt, 'PX', ARGV[2]) end
  return receipt
end

return receipts
