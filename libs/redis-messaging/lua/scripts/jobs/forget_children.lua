#!lua flags=allow-oom
-- Deletes the generations of children whose parent can't run again.
--
-- Arguments: a subject and the value of its note, for each child.
local call = require('store.call')
local child_generations = require('store.child_generations')

for i = 1, #call.args, 2 do
  child_generations.forget(call.args[i], call.args[i + 1])
end
return call.reply()
