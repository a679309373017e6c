#!lua flags=allow-oom
-- Goes before the first step key of any message that the group has read by now.
--
-- Arguments: '' for each caller.
-- Result: for each, a `SaltRecord` as JSON, or nil if the group has vanished along with its record.
local call = require('store.call')
local salts = require('store.salts')

local record, results = salts.use(), {}
for i = 1, #call.args do
  results[i] = record and cjson.encode(record) or false
end
return call.reply(results)
