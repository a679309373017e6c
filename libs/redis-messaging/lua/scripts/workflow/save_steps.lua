#!lua flags=allow-oom
-- Adds lines to the journals of unfinished messages. It checks no owner: the side effect has
-- happened, and whoever runs the message next should know.
--
-- Arguments, for each write: ref, the message's id ('' if it is the ref), and the lines.
local call = require('store.call')
local journals = require('store.journals')
local pending = require('store.pending')

local args, has_moved_on = call.args, {}
for at = 1, #args, 3 do
  journals.add(args[at], args[at + 2])
end
-- A ref that has a journal is still pending, since the two end together.
journals.flush(function(refs)
  local is_pending = pending.own_counts(refs)
  for _, ref in ipairs(refs) do
    is_pending[ref] = is_pending[ref] or pending.row(ref)
    if not is_pending[ref] then has_moved_on[ref] = true end
  end
  return is_pending
end)

for at = 1, next(has_moved_on) and #args or 0, 3 do
  local ref, id, lines = unpack(args, at, at + 2)
  if has_moved_on[ref] then
    id = id ~= '' and id or ref
    require('store.late_writes').add(id, require('store.find').in_progress(id), lines)
  end
end
return call.reply()
