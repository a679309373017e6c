#!lua flags=allow-oom
-- Finishes messages whose run succeeded. It checks no owner: the work is done, whoever holds them.
--
-- Arguments: refs. Result: the group's first unfinished id.
local call = require('store.call')
local position = require('store.position')
local keys = declare_keys('stream', 'redriven', 'attempts', 'retries', 'heads', 'slots', 'list')

-- If the group has none of these keys, a message is stored in its stream alone.
local is_plain = not keys.list
  and redis.call('EXISTS', keys.redriven, keys.attempts, keys.retries, keys.heads, keys.slots)
    == 0

-- XACK refuses the whole list if it has a ref of the redriven stream, which is no id.
if
  not is_plain or type(redis.pcall('XACK', keys.stream, call.group, unpack(call.args))) == 'table'
then
  local messages, running = {}, require('states.running')
  for i, ref in ipairs(call.args) do
    messages[i] = { ref = ref, id = ref, state = running, job = false }
  end
  require('store.transition')(require('store.moved').identify(messages), require('states.done'))
end
return call.reply(position.first_unfinished())
