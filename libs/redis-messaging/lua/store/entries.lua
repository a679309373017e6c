-- Cleans up the entries that a group has finished with.
local attempts = require('store.attempts')
local call = require('store.call')
local delayed = require('states.delayed')
local journals = require('store.journals')
local lists = require('lib.lists')
local moved = require('store.moved')
local refs = require('store.refs')
local keys = declare_keys('redriven', 'attempts', 'list')

local entries = {}

-- Acknowledges the messages' entries, and deletes what was kept under their refs. An entry of a
-- private stream is deleted too.
function entries.finish(messages)
  if #messages == 0 then return end
  for _, part in ipairs(refs.by_stream(messages)) do
    redis.call('XACK', part.key, call.group, unpack(part.ids))
    if keys.list or part.key == keys.redriven then
      redis.call('XDEL', part.key, unpack(part.ids))
    end
    if part.key == keys.redriven then
      if redis.call('XLEN', part.key) == 0 then redis.call('DEL', part.key) end
      moved.forget(part.messages, lists.pluck(part.messages, 'ref'))
    end
  end
  if redis.call('EXISTS', keys.attempts) == 1 then
    journals.delete(messages)
    attempts.delete(messages)
  end
  -- A run can acknowledge without holding the lease, so another run may have scheduled a retry.
  delayed.leave(messages)
end

return entries
