-- A batch of operations on one stream or queue. src/producer/send-arguments.ts writes it.
--
-- Keys: the stream or the list, the receipt, the scheduled entries, and then the operations' own
-- keys in their order. If the batch has no schedules, the third key is left out or repeats the
-- first.
-- Arguments: the batch's number, one argument for the script, and then any number of these:
--
-- - A plain entry: its number of values, and those values.
-- - A run of operations that have the same options: those options as JSON, with their `kind` and a
--   `size`, and then that many values. Each kind has a module, whose `apply` takes the run and
--   returns a result for each operation. It may have a `rehearse`, which changes nothing, and fails
--   if a key has the wrong type.
--
-- A receipt is the batch's number and its results, joined by spaces. Relays of different releases
-- read each other's receipts, so that format and the results must stay as they are.

-- Applies the batch, and returns its receipt. Plain entries load no other module.
return function()
  -- Every `add` comes through this loop, and locals are quicker than globals.
  local stream, arguments, call, unpack = KEYS[1], ARGV, redis.call, unpack
  local results, size, at, last = { arguments[1] }, 1, 3, #arguments
  while at <= last do
    local count = arguments[at] == '2' and 2 or tonumber(arguments[at])
    size = size + 1
    if count then
      results[size] = call('XADD', stream, '*', unpack(arguments, at + 1, at + count))
    else
      local run = require('send.runs').at(at)
      results[size] = table.concat(require('send.kinds')(run.kind).apply(run), ' ')
      count = run.size
    end
    at = at + count + 1
  end
  return table.concat(results, ' ')
end
