#!lua flags=allow-oom
-- send.lua, for a batch that Redis has refused at `maxmemory`. It sets only the signals that a
-- message waits for, since that message frees its memory only once it has them.
--
-- Keys and arguments: as for send.lua, with an entry of no values for each operation that is no
-- signal.
-- Result: the receipt, which has `FULL` for all that it refuses.
local receipts = require('send.receipts')
local runs = require('send.runs')
local signal = require('send.signal')

return receipts.once(function()
  local results, at = { ARGV[1] }, 3
  while at <= #ARGV do
    local run = not tonumber(ARGV[at]) and runs.at(at)
    if run then run.only_awaited = true end
    results[#results + 1] = run and table.concat(signal.apply(run), ' ') or runs.FULL
    at = at + 1 + (run and run.size or 0)
  end
  return table.concat(results, ' ')
end)
