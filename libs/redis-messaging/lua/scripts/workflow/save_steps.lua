#!lua flags=allow-oom
-- Adds lines to the journals of unfinished messages. It checks no owner: the side effect has
-- happened, and whoever runs the message next should know.
--
-- Arguments, for each write: ref, the message's id ('' if it is the ref), and the lines.
local call = require('store.call')
local journals = require('store.journals')
local pending = require('store.pending')

local args, writes = call.args, {}
for at = 1, #args, 3 do
  writes[#writes + 1] = { ref = args[at], id = args[at + 1], lines = args[at + 2] }
end
local own_counts = pending.own_counts(writes)
for _, write in ipairs(writes) do
  if own_counts[write.ref] or pending.row(write.ref) then
    journals.add(write.ref, write.lines)
  else
    local id = write.id ~= '' and write.id or write.ref
    require('store.late_writes').add(id, require('store.find').in_progress(id), write.lines)
  end
end
journals.flush()
return call.reply()
