#!lua flags=allow-oom
-- Frees the ordered keys that children's dead letters block.
--
-- Arguments: the children's ids.
local call = require('store.call')
local redrive = require('store.redrive')

for _, id in ipairs(call.args) do
  redrive.unblock_key(id)
end
return call.reply()
