-- Applies a batch of operations to one stream or queue, once however often the batch is sent.
--
-- It has no shebang, so that at `maxmemory` a repeat can still read its receipt.
--
-- Keys and arguments: see send/batch.lua. The second argument is the receipt's life in ms.
-- Result: the receipt, or `NAMECLASH` if the name would share keys with another.
local batch = require('send.batch')
local receipts = require('send.receipts')

return receipts.once(function(is_first)
  return (is_first or #KEYS > 2) and require('send.check_name')(is_first) or batch()
end)
